package jobstatus

import (
	"strconv"
	"strings"
	"time"
)

// Arrival is when the failure's record arrived on the stream, which its id says.
//
// The failure of a parcel that was written off stands for many records, and keeps none of their arrivals. Its id is the
// parcel's name, which says when they were parked. That is the nearest time that is known.
func (f Failure) Arrival() time.Time {
	separator := ":" // shard:sequenceNumber:index:ARRIVAL:stream
	if f.Lost > 0 {
		separator = "#" // parcel#backlog#PARKED#id
	}
	if parts := strings.Split(f.ID, separator); len(parts) > 1 {
		if milliseconds, err := strconv.ParseInt(parts[len(parts)-2], 10, 64); err == nil {
			return time.UnixMilli(milliseconds).UTC()
		}
	}
	return f.FailedAt
}

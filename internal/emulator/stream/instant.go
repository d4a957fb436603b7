package stream

import (
	"math"
	"strconv"
	"time"
)

// instant is a time in milliseconds since the epoch. On the wire it is seconds with a fraction.
type instant int64

func now() instant { return instant(time.Now().UnixMilli()) }

func (i instant) add(d time.Duration) instant { return i + instant(d.Milliseconds()) }

func (i instant) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(i)/1000, 'f', 3, 64), nil
}

// UnmarshalJSON rounds, because a float may fall just short of the millisecond that it stands for.
func (i *instant) UnmarshalJSON(text []byte) error {
	seconds, err := strconv.ParseFloat(string(text), 64)
	*i = instant(math.Round(seconds * 1000))
	return err
}

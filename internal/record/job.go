package record

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	// MaxJobBytes is the longest job id.
	MaxJobBytes = 256
	// Unassigned is the job of records that name none, or none that can be read.
	Unassigned = "_unassigned"
	// JobField carries the job inside records that `sluice send` does not aggregate. It is never stored.
	JobField = "_sluiceJob"
)

// CheckJob says why text cannot be a job id.
func CheckJob(job string) error {
	switch {
	case job == "":
		return errors.New("the job id is empty")
	case len(job) > MaxJobBytes:
		return fmt.Errorf("the job id is %d bytes long, over the limit of %d", len(job), MaxJobBytes)
	case !utf8.ValidString(job):
		return errors.New("the job id is not valid UTF-8")
	}
	return nil
}

package terminal

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const plainLineEvery, noteEvery = 2 * time.Second, 15 * time.Second

// Progress shows a count as it grows: a bar on a terminal, and otherwise a plain line now and then.
// It is safe for concurrent use.
type Progress struct {
	out *os.File

	mu          sync.Mutex
	bar         *progressbar.ProgressBar
	label       string
	done, total int64
	shownAt     time.Time
	notedAt     map[string]time.Time
}

// NewProgress starts at zero, with no known total.
func NewProgress(out *os.File, label string) *Progress {
	p := &Progress{out: out, label: label, shownAt: time.Now(), notedAt: map[string]time.Time{}}
	if term.IsTerminal(int(out.Fd())) {
		p.bar = progressbar.NewOptions64(-1,
			progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(label), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetPredictTime(false))
	}
	return p
}

// Add raises the number that is done.
func (p *Progress) Add(count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.show(p.label, p.done+int64(count), p.total)
}

// Counter returns a function that raises a count of its own, and shows that under a label.
func (p *Progress) Counter(label string) func(count int) {
	var done int64
	return func(count int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		done += int64(count)
		p.show(label, done, 0)
	}
}

// Clear takes the bar off the screen until the count changes again.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Set replaces all that is shown. A total of zero is unknown.
func (p *Progress) Set(label string, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.show(label, done, total)
}

// Note writes a line that stays, unless one on the same subject was written a moment ago.
func (p *Progress) Note(subject, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.notedAt[subject]) < noteEvery {
		return
	}
	p.notedAt[subject] = time.Now()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	(&Page{Out: p.out}).Line("%s", text)
}

func (p *Progress) show(label string, done, total int64) {
	switch {
	case p.bar != nil:
		if total != p.total && total > 0 {
			p.bar.ChangeMax64(total)
		}
		if label != p.label {
			p.bar.Describe(label)
		}
		_ = p.bar.Set64(done) // Progress that cannot be shown is no reason to stop.
	case time.Since(p.shownAt) >= plainLineEvery:
		of := ""
		p.shownAt = time.Now()
		if total > 0 {
			of = " of " + Count(total)
		}
		_, _ = fmt.Fprintf(p.out, "%s: %s%s\n", label, Count(done), of)
	}
	p.label, p.done, p.total = label, done, total
}

// Close takes the bar off the screen.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

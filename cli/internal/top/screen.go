package top

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gdamore/tcell/v2"

	"github.com/sluice/sluice/internal/retry"
)

var styles = map[tone]tcell.Style{
	heading: tcell.StyleDefault.Bold(true),
	caution: tcell.StyleDefault.Foreground(tcell.ColorOlive),
	alarm:   tcell.StyleDefault.Foreground(tcell.ColorRed).Bold(true),
}

// Show takes over the terminal until the user quits or ctx ends. It pauses for interval between reads.
func Show(ctx context.Context, m *Monitor, interval time.Duration) error {
	screen, err := tcell.NewScreen()
	if err == nil {
		err = screen.Init()
	}
	if err != nil {
		return fmt.Errorf("opening the terminal: %w; --once needs none", err)
	}
	defer screen.Fini()
	watch(ctx, screen, m.Read, interval)
	return ctx.Err()
}

func watch(ctx context.Context, screen tcell.Screen, read func(context.Context) Snapshot, interval time.Duration) {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	events, snapshots := make(chan tcell.Event), make(chan Snapshot)
	background.Go(func() { screen.ChannelEvents(events, ctx.Done()) })
	background.Go(func() {
		for ctx.Err() == nil {
			select {
			case snapshots <- read(ctx):
				_ = retry.Sleep(ctx, interval) // Sleep fails only when ctx ends, which the loop checks.
			case <-ctx.Done():
			}
		}
	})
	for v := (view{screen: screen, lines: []line{{text: "Reading..."}}}); ; {
		v.draw()
		select {
		case s := <-snapshots:
			v.lines = s.lines(shownRows)
		case event, open := <-events:
			if !open || !v.handle(event) {
				return
			}
		}
	}
}

// view is the lines, scrolled, above a row of help.
type view struct {
	screen tcell.Screen
	lines  []line
	first  int
}

func (v *view) height() int {
	_, rows := v.screen.Size()
	return max(rows-1, 1)
}

// handle reports whether to go on.
func (v *view) handle(event tcell.Event) bool {
	const farthest = 1 << 30
	switch e := event.(type) {
	case *tcell.EventResize:
		v.screen.Sync()
	case *tcell.EventError: // The terminal is gone.
		return false
	case *tcell.EventKey:
		v.first += map[tcell.Key]int{
			tcell.KeyUp: -1, tcell.KeyDown: 1,
			tcell.KeyPgUp: -v.height(), tcell.KeyPgDn: v.height(),
			tcell.KeyHome: -farthest, tcell.KeyEnd: farthest,
		}[e.Key()]
		return e.Key() != tcell.KeyCtrlC && e.Key() != tcell.KeyEscape && e.Rune() != 'q'
	}
	return true
}

func (v *view) wrapped() (lines []line) {
	width, _ := v.screen.Size()
	for _, l := range v.lines {
		if !l.wraps {
			lines = append(lines, l)
			continue
		}
		for part := range slices.Chunk([]rune(l.text), max(width, 1)) {
			lines = append(lines, line{text: string(part), tone: l.tone})
		}
	}
	return lines
}

func (v *view) draw() {
	lines, height := v.wrapped(), v.height()
	v.first = max(min(v.first, len(lines)-height), 0)
	shown := lines[v.first:min(v.first+height, len(lines))]
	v.screen.Clear()
	for y, l := range shown {
		v.screen.PutStrStyled(0, y, l.text, styles[l.tone])
	}
	help := "q quits"
	if len(shown) < len(lines) {
		help += fmt.Sprintf("; arrows scroll (lines %d to %d of %d)", v.first+1, v.first+len(shown), len(lines))
	}
	v.screen.PutStrStyled(0, height, help, tcell.StyleDefault.Dim(true))
	v.screen.Show()
}

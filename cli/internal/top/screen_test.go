package top

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gdamore/tcell/v2"

	. "github.com/sluice/sluice/internal/testbed"
)

// onScreen shows what read gives on a terminal of 80 by 10. look presses keys, and returns what is then shown.
func onScreen(t *testing.T, read func(context.Context) Snapshot, test func(t *testing.T, look func(...tcell.Key) string)) {
	synctest.Test(t, func(t *testing.T) {
		const width = 80
		screen := tcell.NewSimulationScreen("")
		Check(t, screen.Init())
		defer screen.Fini()
		screen.SetSize(width, 10)
		quit := make(chan struct{})
		go func() {
			defer close(quit)
			watch(t.Context(), screen, read, time.Second)
		}()
		test(t, func(keys ...tcell.Key) string {
			for _, key := range keys {
				screen.InjectKey(key, 0, 0)
			}
			synctest.Wait()
			var shown strings.Builder
			cells, _, _ := screen.GetContents()
			for i, cell := range cells {
				shown.WriteString(string(cell.Runes))
				if i%width == width-1 {
					shown.WriteByte('\n')
				}
			}
			screen.Size() // The cells are the screen's own. Taking its lock orders these reads before the next drawing, for the race detector.
			return shown.String()
		})
		screen.InjectKey(tcell.KeyRune, 'q', 0)
		<-quit
	})
}

func TestTheScreenRefreshesAndScrolls(t *testing.T) {
	var s Snapshot
	onScreen(t, func(context.Context) Snapshot {
		s.Shards = append(s.Shards, Shard{ID: shardID(len(s.Shards)), State: Idle, Lag: new(Seconds(0))})
		return s
	}, func(t *testing.T, look func(...tcell.Key) string) {
		Contains(t, look(), "1 shard: 1 idle")
		time.Sleep(19 * time.Second)
		Contains(t, look(), "20 shards: 20 idle", "lines 1 to 9 of 25")
		Contains(t, look(tcell.KeyUp, tcell.KeyPgDn, tcell.KeyDown), "lines 11 to 19 of 25", shardID(5))
		Contains(t, look(tcell.KeyEnd), "lines 17 to 25 of 25", shardID(19))
		Contains(t, look(tcell.KeyHome), "20 shards")
	})
}

func TestTheScreenCanBeLeftWhileAReadHangs(t *testing.T) {
	onScreen(t, func(ctx context.Context) (s Snapshot) {
		<-ctx.Done()
		return s
	}, func(t *testing.T, look func(...tcell.Key) string) { Contains(t, look(), "Reading...") })
}

func TestAProblemIsShownToItsEnd(t *testing.T) {
	s := Snapshot{Problems: []string{strings.Repeat("reading: ", 20) + "denied"}}
	onScreen(t, func(context.Context) Snapshot { return s }, func(t *testing.T, look func(...tcell.Key) string) {
		Contains(t, look(), "denied")
	})
}

func TestKeysStayText(t *testing.T) {
	key := "\x1b[2J\n\u202e%s[red]\u200bend" + strings.Repeat("x", 2000)
	s := Snapshot{HotKeys: []HotKey{{KeyName: KeyName{Table: "t", Key: key}, Units: new(7)}}}
	const spelled = `t \u001b[2J\n\u202e%s[red]`
	Contains(t, text(s), spelled)
	onScreen(t, func(context.Context) Snapshot { return s }, func(t *testing.T, look func(...tcell.Key) string) {
		Contains(t, look(), "7            -          -  "+spelled, "endxxx", "q quits")
	})
}

package patterns

import (
	"fmt"
	"testing"

	. "github.com/sluice/sluice/examples/internal/exampletest"
)

func TestAShadowHasTheNewestOfEachValue(t *testing.T) {
	t.Parallel()
	paths := [][]string{
		{"on"}, {"battery"}, {"color", "red"}, {"color", "blue"}, {"network", "wifi", "signal"}, {"network", "wifi", "channel"},
	}
	random := Random()
	var reports []Object
	var want Outcome
	for device := range 30 {
		shadow := Object{"device": fmt.Sprint("d", device)}
		// The shadow is built in the order of time. Only the worker gets the reports shuffled.
		for minute := range 15 {
			report := Object{"device": shadow["device"], "at": Minute(minute)}
			shadow["at"] = report["at"]
			for range 1 + random.IntN(3) {
				path, value := append([]string{"state"}, paths[random.IntN(len(paths))]...), random.IntN(1000)
				setNested(report, path, value)
				setNested(shadow, path, value)
			}
			reports = append(reports, report)
		}
		want.Items = append(want.Items, shadow)
	}
	Shuffle(random, reports)
	Run(t, workerOf("device-shadows", "device"), reports, want.Check)
}

func setNested(object Object, path []string, value int) {
	for _, name := range path[:len(path)-1] {
		if object[name] == nil {
			object[name] = Object{}
		}
		object = object[name].(Object)
	}
	object[path[len(path)-1]] = value
}

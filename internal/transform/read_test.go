package transform_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// BenchmarkEventToChanges is what every record of a batch of 1,000 costs, also one that is never written.
func BenchmarkEventToChanges(b *testing.B) {
	records := make([]record.Record, 1000)
	for n := range records {
		records[n].Position = record.Position{
			Stream: "arn:aws:kinesis:us-east-1:000000000000:stream/orders", Shard: "shardId-000000000000",
			Sequence: fmt.Sprintf("496%053d", n), Arrival: time.Now(),
		}
		const document = `{"pk":"%d","sk":"state","jobId":"job","cents":%[1]d,"amount":%[1]d.25,"active":true,"tags":["a","b"],"note":%q}`
		records[n].Data = fmt.Appendf(nil, document, n, strings.Repeat("x", 190))
	}
	event, _ := record.EncodeEvent(records)
	table := transform.Table{Schema: item.Schema{Key: []item.KeyAttribute{{Name: "pk", Type: "S"}, {Name: "sk", Type: "S", Sort: true}}}}
	for _, file := range []string{"guard: true", "guard: false"} {
		b.Run(file, func(b *testing.B) {
			p, err := pipeline.Parse([]byte(file), "")
			if err != nil {
				b.Fatal(err)
			}
			traits := p.Traits()
			for b.Loop() {
				records, err := record.ParseEvent(event)
				if err != nil {
					b.Fatal(err)
				}
				for _, r := range records {
					d := p.Split(r).Documents[0]
					tables := func(string) (transform.Table, error) { return table, nil }
					if checked, _ := traits.Check(d.Position, p.Plan(d).Writes, tables); len(checked.Changes) != 1 {
						b.Fatal(checked.Refusal)
					}
				}
			}
		})
	}
}

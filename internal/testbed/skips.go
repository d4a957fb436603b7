package testbed

import (
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
)

// PutSkips gives a job the counts of one more shard, whose documents all succeeded by being skipped.
func (b *Bed) PutSkips(job string, skips jobstatus.Skips) {
	b.T.Helper()
	counts := item.Item{"pk": item.String("job#" + job), "sk": item.String("shard#skips")}
	for name, documents := range map[string]int64{
		"succeeded":     skips.Unmatched + skips.Missed + skips.Duplicates + skips.ByRule,
		"unmatched":     skips.Unmatched,
		"missed":        skips.Missed,
		"duplicates":    skips.Duplicates,
		"skippedByRule": skips.ByRule,
	} {
		counts[name] = item.Number(strconv.FormatInt(documents, 10))
	}
	Must(b.DynamoDB.PutItem(b.T.Context(), &dynamodb.PutItemInput{TableName: &b.StatusTable, Item: counts}))(b.T)
}

package sluice_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestWritePrints(t *testing.T) {
	for want, write := range map[string]sluice.Write{
		`Put({"b":base64(AQ==),"l":[1.5,null],"pk":"a"})`:      sluice.Put(key).Set("l", []any{json.Number("1.50"), nil}).Set("b", []byte{1}),
		`Merge({"pk":"a"}).Table("t").IfExists().ElseFail()`:   sluice.Merge(key).ElseFail().IfExists().Table("t"),
		`Delete({"pk":"a"}).Version(7000).VersionIn("at")`:     sluice.Delete(key).VersionIn("at").Version(time.Unix(7, 0)),
		`Update({"pk":"a"}).Add("n", 1).Union("s", set[2,10])`: sluice.Update(key).Union("s", []int{10, 2}).Add("n", 1),
		`Transact(func)`: sluice.Transact(putAgain[any]),
	} {
		Equal(t, "the text", write.String(), want)
	}
	Contains(t, sluice.Put(7).String(), "Put({}) is invalid: ", "must be a struct or a map")
}

func TestWritesAreEqualByValue(t *testing.T) {
	put, update := sluice.Put(key), sluice.Update(key)
	// Writes in one row are equal, and differ from all others.
	rows := [][]sluice.Write{
		{put, sluice.Put(map[string]string{"pk": "a"})},
		{sluice.Merge(key)},
		{put.Table("t")},
		{put.Version(1), put.Version(1.0)},
		{put.Version(2)},
		{put.Set("v", 10), put.Set("v", json.Number("1e1"))},
		{put.Set("v", "10")},
		{put.Set("v", sluice.StringSet{"x", "y"}), put.Set("v", sluice.StringSet{"y", "x", "y"})},
		{put.Set("v", sluice.NumberSet{"1", "2"}), put.Set("v", sluice.NumberSet{"2.0", "1"})},
		{put.Set("v", []string{"x", "y"})},
		{put.Set("v", []string{"y", "x"})},
		{put.Set("v", nil), put.Set("v", sluice.StringSet{})},
		{put.Set("v", make(chan int))},
		{update.Union("v", "x"), update.Union("v", []string{"x", "x"})},
		{update.Max("v", 1)},
		{update.Min("v", 1)},
	}
	for i, row := range rows {
		for j, others := range rows {
			a, b := row[0], others[len(others)-1]
			Equal(t, a.String()+" and "+b.String(), cmp.Equal([]sluice.Write{a}, []sluice.Write{b}), i == j)
		}
	}
	transact := sluice.Transact(putAgain[any])
	Equal(t, "two transactions", transact.Equal(sluice.Transact(putAgain[sluice.Key])), false)
}

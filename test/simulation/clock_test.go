package simulation

import (
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/testbed"
)

// This file moves the clock by hours or days, and does what DynamoDB's time to live does and the emulator does not.

// awaitRecords moves the clock to a moment when all the records of the current era have arrived.
func (s *simulation) awaitRecords() {
	const longestEra = 3 * time.Second
	time.Sleep(time.Until(s.eras[s.now].Add(longestEra)))
}

// jump moves the clock to the next era. Whatever is unread, parked, owed or a dead letter stays so meanwhile.
func (s *simulation) jump() {
	s.Calm()
	s.deliverDelayed(func() bool { return true }) // No request is under way for hours.
	s.now++
	s.awaitRecords()
	s.tell("the clock jumps by %s", s.eras[s.now].Sub(s.eras[s.now-1]))
	for _, k := range s.expired(s.StatusTable, "expiresAt") {
		s.remove(s.StatusTable, k)
	}
	if s.expiry {
		s.expireItems()
	}
}

func (s *simulation) expireItems() {
	keys := s.expired(s.Table, "expires")
	if len(keys) == 0 {
		return
	}
	s.readLetters()
	tables, parked := s.readTables(), s.readParked()
	for _, k := range keys {
		// This is the last chance to check the item. The model can say what it holds if no document of it is under way.
		delivered := slices.DeleteFunc(s.history(k), func(d *document) bool { return d.deliveredAt == 0 })
		delivered = slices.DeleteFunc(delivered, func(d *document) bool { return d.flaw == invalid })
		if !slices.ContainsFunc(delivered, func(d *document) bool { return s.progressOf(d, parked) == underWay }) {
			s.checkHistory(delivered, tables, nil)
		}
		for _, d := range delivered {
			d.beforeExpiry = s.progressOf(d, parked)
		}
		s.tell("%v expires", k)
		s.remove(s.Table, k)
		delete(s.shown, k)
	}
}

func (s *simulation) expired(table, attribute string) (keys []key) {
	for _, stored := range s.scan(table) {
		text, _ := item.ScalarText(stored[attribute])
		if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && seconds < time.Now().Unix() {
			keys = append(keys, keyOf(stored))
		}
	}
	return keys
}

func (s *simulation) remove(table string, k key) {
	input := &dynamodb.DeleteItemInput{TableName: &table, Key: item.Item{"pk": item.String(k.pk), "sk": item.String(k.sk)}}
	testbed.Must(s.DynamoDB.DeleteItem(s.T.Context(), input))(s.T)
}

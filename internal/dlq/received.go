package dlq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/grace"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// MaxReceived keeps one reader under SQS's limit of 120,000 messages in flight.
	MaxReceived = 100_000
	// HiddenFor is how long messages stay out of sight after their reader is killed.
	HiddenFor = time.Minute

	receivers = 8
	// longestPoll ends the search for messages that the queue's depth shows and no poll brings.
	longestPoll = 8 * time.Second
)

// Received is the whole queue in one reader's hands. SQS delivers in no order and can only hide what it has
// delivered, so this is the way to see each message once and to sort them. Bodies wait in a temporary file.
type Received struct {
	// Letters has each dead letter once, however many messages carry it.
	Letters map[string]*ReceivedLetter
	// Foreign is the number of messages that are not dead letters. Unseen is about how many others the queue had
	// when the reading ended: in another reader's hands, beyond the limit, or not delivered.
	Foreign, Unseen int

	queue     *Queue
	spool     *os.File
	spoolSize int64
	stop      func()

	mu       sync.Mutex        // guards the rest, and all of the above while messages are received
	receipts map[string]string // by message id
}

// ReceivedLetter is a dead letter without its bulky parts, which Read gives.
type ReceivedLetter struct {
	Letter
	// Cause is the id that a report gives its error.
	Cause string

	messages       []string
	offset, length int64
}

// ReceiveAll receives every message, and hides them until Release. progress, if set, is told of each batch.
func (q *Queue) ReceiveAll(ctx context.Context, progress func(messages int)) (*Received, error) {
	visible, hidden, err := q.Depth(ctx)
	if err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp("", "sluice-dead-letters-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name()) // Where an open file can be unlinked, not even a kill leaves records behind.
	r := &Received{Letters: map[string]*ReceivedLetter{}, queue: q, spool: spool, receipts: map[string]string{}}
	r.keepHidden(ctx)
	if err := r.gather(ctx, visible+hidden, progress); err != nil {
		releaseErr := r.Release(ctx)
		return nil, errors.Join(err, releaseErr)
	}
	return r, nil
}

// gather receives until the queue's depth shows nothing more to be had: even a long poll can come back
// empty from a queue that is not.
func (r *Received) gather(ctx context.Context, expected int, progress func(int)) error {
	// The depth is approximate, and a queue that keeps filling must not keep the reader for ever.
	limit := min(2*expected+1000, MaxReceived)
	for poll := time.Second; poll <= longestPoll; {
		before := len(r.receipts)
		running, receiving := errgroup.WithContext(ctx)
		for range receivers {
			running.Go(func() error { return r.receive(receiving, poll, limit, progress) })
		}
		if err := running.Wait(); err != nil {
			return err
		}
		visible, hidden, err := r.queue.Depth(ctx)
		// Both figures lag behind the readers. Their sum does not, because receiving only moves a message from one to the other.
		received := len(r.receipts)
		r.Unseen = max(visible+hidden-received, 0)
		if err != nil || r.Unseen == 0 || visible == 0 || received >= limit {
			return err
		}
		if received == before || received >= expected {
			poll *= 2
		}
	}
	return nil
}

// Depth is about how many messages wait, and how many are in a reader's hands.
func (q *Queue) Depth(ctx context.Context) (visible, hidden int, err error) {
	names := []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages, types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
	}
	out, err := retry.Fetch(ctx, q.Retry, func(ctx context.Context) (*sqs.GetQueueAttributesOutput, error) {
		return q.SQS.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: &q.URL, AttributeNames: names})
	})
	if err != nil {
		return 0, 0, fmt.Errorf("reading the dead-letter queue: %w", err)
	}
	visible, _ = strconv.Atoi(out.Attributes[string(names[0])])
	hidden, _ = strconv.Atoi(out.Attributes[string(names[1])])
	return visible, hidden, nil
}

func (r *Received) receive(ctx context.Context, poll time.Duration, limit int, progress func(int)) error {
	q := r.queue
	for {
		out, err := retry.Fetch(ctx, q.transfers(), func(ctx context.Context) (*sqs.ReceiveMessageOutput, error) {
			return q.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
				QueueUrl: &q.URL, MaxNumberOfMessages: entriesPerCall,
				WaitTimeSeconds: int32(poll.Seconds()), VisibilityTimeout: int32(HiddenFor / time.Second),
			})
		})
		if err != nil {
			return fmt.Errorf("reading the dead-letter queue: %w", err)
		}
		fresh, received, err := r.take(out.Messages)
		if progress != nil {
			progress(fresh)
		}
		if err != nil || fresh == 0 || received >= limit {
			return err
		}
	}
}

func (r *Received) take(messages []types.Message) (fresh, received int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, message := range messages {
		id, body := aws.ToString(message.MessageId), []byte(aws.ToString(message.Body))
		_, again := r.receipts[id]
		r.receipts[id] = aws.ToString(message.ReceiptHandle)
		if again {
			continue
		}
		fresh++
		letter, notLetter := Decode(body)
		if notLetter != nil {
			r.Foreign++
			continue
		}
		if earlier := r.Letters[letter.ID]; earlier == nil || earlier.FailedAt.Before(letter.FailedAt) {
			storeErr := r.store(letter, body)
			err = errors.Join(err, storeErr)
		}
		r.Letters[letter.ID].messages = append(r.Letters[letter.ID].messages, id)
	}
	return fresh, len(r.receipts), err
}

func (r *Received) store(letter Letter, body []byte) error {
	received := r.Letters[letter.ID]
	if received == nil {
		received = new(ReceivedLetter)
		r.Letters[letter.ID] = received
	}
	received.Cause = cause.ID(letter.Reason, letter.Error)
	letter.Data, letter.Parent, letter.Error = nil, nil, ""
	received.Letter, received.offset, received.length = letter, r.spoolSize, int64(len(body))
	r.spoolSize += received.length
	_, err := r.spool.WriteAt(body, received.offset)
	return err
}

// Replace stands a mended letter in for the queue's. The queue need not have one.
func (r *Received) Replace(letter Letter) (*ReceivedLetter, error) {
	body, err := letter.Encode()
	if err == nil {
		err = r.store(letter, []byte(body))
	}
	return r.Letters[letter.ID], err
}

// Read returns a whole letter. Its data may still lie in the bucket: see Fill.
func (r *Received) Read(letter *ReceivedLetter) (Letter, error) {
	body := make([]byte, letter.length)
	if _, err := r.spool.ReadAt(body, letter.offset); err != nil {
		return Letter{}, err
	}
	return Decode(body)
}

// Delete takes every message of the letters off the queue.
func (r *Received) Delete(ctx context.Context, letters []*ReceivedLetter) error {
	var receipts []string
	r.mu.Lock()
	for _, letter := range letters {
		for _, id := range letter.messages {
			receipts = append(receipts, r.receipts[id])
			delete(r.receipts, id)
		}
		letter.messages = nil
	}
	r.mu.Unlock()
	return r.queue.deleteMessages(ctx, receipts)
}

func (r *Received) setVisibility(ctx context.Context, hiddenFor time.Duration) error {
	r.mu.Lock()
	receipts := slices.Collect(maps.Values(r.receipts))
	r.mu.Unlock()
	return r.queue.hideMessages(ctx, receipts, hiddenFor)
}

func (r *Received) keepHidden(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for beat := time.Tick(HiddenFor / 3); ; {
			select {
			case <-beat:
				_ = r.setVisibility(ctx, HiddenFor) // Ignore the error: a message that shows again is at worst handled twice.
			case <-ctx.Done():
				return
			}
		}
	})
	r.stop = func() {
		cancel()
		beating.Wait()
	}
}

// GiveBack shows every message that was not deleted to other readers again, even if ctx was cancelled.
// The letters can still be read.
func (r *Received) GiveBack(ctx context.Context) error {
	ctx, done := grace.Extend(ctx, HiddenFor)
	defer done()
	r.stop()
	defer clear(r.receipts)
	return r.setVisibility(ctx, 0)
}

// Release gives the messages back, and forgets the letters.
func (r *Received) Release(ctx context.Context) error {
	_ = r.spool.Close() // Its contents are of no more use.
	_ = os.Remove(r.spool.Name())
	return r.GiveBack(ctx)
}

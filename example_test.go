package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicetest"
)

type Order struct {
	ID    string `json:"id" dynamodbav:"pk"`
	Day   string `json:"day" dynamodbav:"day"`
	Cents int64  `json:"cents" dynamodbav:"cents"`
}

func storeOrder(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
	var order Order
	if err := doc.Decode(&order); err != nil {
		return nil, err
	}
	return []sluice.Write{
		sluice.Put(order),
		sluice.Update(sluice.Key{"pk": "DAY#" + order.Day}).Add("cents", order.Cents),
	}, nil
}

// show runs a transform on an embedded AWS, and prints the table and the dead letters.
func show(transform sluice.Transform, records ...string) {
	result, err := sluicetest.Worker{Transform: transform, Key: "pk"}.Run(context.Background(), records...)
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range result.Items {
		fmt.Println(item)
	}
	for _, letter := range result.DeadLetters {
		fmt.Printf("record %d is %s: %s\n", letter.Line, letter.Reason, letter.Error)
	}
}

func Example() {
	show(storeOrder, `{"id":"a","day":"2026-03-01","cents":1990}`, `{"id":"b","day":"2026-03-01","cents":10}`, `{"id":""}`)
	// Output:
	// {"cents":2000,"pk":"DAY#2026-03-01"}
	// {"cents":1990,"day":"2026-03-01","pk":"a"}
	// {"cents":10,"day":"2026-03-01","pk":"b"}
	// record 3 is invalid: field pk is the table's key and is empty
}

func ExampleStart() {
	sluice.Start(storeOrder, sluice.WithVersion("orders-1"))
}

func ExampleDocument_Decode() {
	var fields map[string]any
	err := sluice.Document{Data: []byte(`{"card":12345678901234567890.10}`)}.Decode(&fields)
	fmt.Println(fields["card"], err)
	// Output: 12345678901234567890.10 <nil>
}

func ExampleUpdate() {
	show(func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var game struct {
			Player string
			Score  int
		}
		err := doc.Decode(&game)
		board := sluice.Update(sluice.Key{"pk": "BOARD"})
		return []sluice.Write{board.Add("games", 1).Max("best", game.Score).Min("worst", game.Score).Union("players", game.Player)}, err
	}, `{"player":"bo","score":7}`, `{"player":"al","score":12}`, `{"player":"bo","score":9}`)
	// Output: {"best":12,"games":3,"pk":"BOARD","players":["al","bo"],"worst":7}
}

func ExampleWrite_Version() {
	show(func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var row map[string]any
		err := doc.Decode(&row)
		return []sluice.Write{sluice.Put(row).Version(row["revision"])}, err
	}, `{"pk":"a","revision":10}`, `{"pk":"a","revision":9}`)
	// Output: {"pk":"a","revision":10}
}

func ExampleRetryable() {
	var calls atomic.Int64
	lookUpCity := func(context.Context) (string, error) {
		if calls.Add(1) == 1 {
			return "", errors.New("503 Service Unavailable")
		}
		return "Porto", nil
	}
	show(func(ctx context.Context, _ sluice.Document) ([]sluice.Write, error) {
		city, err := lookUpCity(ctx)
		if err != nil {
			return nil, sluice.Retryable(err)
		}
		return []sluice.Write{sluice.Merge(map[string]string{"pk": "shop", "city": city})}, nil
	}, `{}`)
	// Output: {"city":"Porto","pk":"shop"}
}

func ExampleClient() {
	ctx := context.Background()
	awsConfig, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	client, err := sluice.NewClient(awsConfig, sluice.Deployment{Stream: "orders", StatusTable: "orders-status"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = client.Send(ctx, "import-7", func(yield func(sluice.Record, error) bool) {
		for _, id := range []string{"a", "b"} {
			if !yield(sluice.Record{PartitionKey: id, Data: fmt.Appendf(nil, `{"id":%q}`, id)}, nil) {
				return
			}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	status, err := client.Wait(ctx, "import-7")
	fmt.Println(status.State, err)
	for failure, err := range client.Failures(ctx, "import-7") {
		fmt.Println(failure.Line, failure.Error, err)
	}
}

func ExampleTransact() {
	type Stock struct {
		Product string `dynamodbav:"pk"`
		Left    int    `dynamodbav:"left"`
	}
	show(func(_ context.Context, doc sluice.Document) ([]sluice.Write, error) {
		var move struct {
			Product string
			By      int
		}
		err := doc.Decode(&move)
		return []sluice.Write{sluice.Transact(func(tx *sluice.Tx) error {
			stock := Stock{Product: move.Product}
			if _, err := tx.Get(sluice.Key{"pk": move.Product}, &stock); err != nil {
				return err
			}
			stock.Left += move.By
			if stock.Left < 0 {
				return errors.New("out of stock")
			}
			tx.Write(sluice.Merge(stock))
			return nil
		})}, err
	}, `{"product":"tea","by":3}`, `{"product":"tea","by":-2}`, `{"product":"tea","by":-2}`)
	// Output:
	// {"left":1,"pk":"tea"}
	// record 3 is invalid: out of stock
}

func ExampleWrite_String() {
	writes, err := storeOrder(context.Background(), sluice.Document{Data: []byte(`{"id":"a","day":"2026-03-01","cents":5}`)})
	fmt.Println(writes[1], err)
	// Output: Update({"pk":"DAY#2026-03-01"}).Add("cents", 5) <nil>
}

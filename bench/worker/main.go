// Command worker is the Lambda function whose memory the benchmark measures for transactions.
package main

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bench/account"
)

func main() { sluice.Start(account.Transform) }

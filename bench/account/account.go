// Package account is the application of the benchmark's transactions. Sluice and the baseline share its rules, and differ only in
// how they read and write.
package account

import "errors"

// SortKey is that of every account.
const SortKey = "state"

// Account is a stored item.
type Account struct {
	PK    string `dynamodbav:"pk"`
	SK    string `dynamodbav:"sk"`
	Cents int    `dynamodbav:"cents"`
	Note  string `dynamodbav:"note"`
}

// Posting is a document. With To it is a transfer from PK, and without it changes only PK.
type Posting struct {
	PK    string `json:"pk"`
	To    string `json:"to"`
	Cents int    `json:"cents"`
}

// A posting to one account multiplies what is stored by Factor, adds its own cents, and keeps the remainder by Modulus.
// No counter can do that, and a posting that is lost, repeated or out of order changes the result.
const (
	Factor  = 31
	Modulus = 1_000_000_007
)

var errInsufficientFunds = errors.New("insufficient funds")

// Keys gives the partition keys of the accounts that the posting changes.
func (p Posting) Keys() []string {
	if p.To == "" {
		return []string{p.PK}
	}
	return []string{p.PK, p.To}
}

// Apply changes the accounts, which are in the order of Keys. With an error it leaves them as they are.
func (p Posting) Apply(accounts []Account) error {
	switch {
	case p.To == "":
		accounts[0].Cents = (Factor*accounts[0].Cents + p.Cents) % Modulus
	case accounts[0].Cents < p.Cents:
		return errInsufficientFunds
	default:
		accounts[0].Cents -= p.Cents
		accounts[1].Cents += p.Cents
	}
	return nil
}

package stream

import (
	"crypto/md5" //nolint:gosec // Kinesis picks shards by MD5.
	"math/big"
)

const hashBits = 8 * md5.Size

// HashKey is the number that picks a record's shard: its explicit hash key if it has one, or else its partition key's digest.
func HashKey(partitionKey, explicit string) (*big.Int, error) {
	if explicit != "" {
		return parseHashKey(explicit)
	}
	sum := md5.Sum([]byte(partitionKey)) //nolint:gosec // See the import.
	return new(big.Int).SetBytes(sum[:]), nil
}

func parseHashKey(text string) (*big.Int, error) {
	key, ok := new(big.Int).SetString(text, 10)
	if !ok || key.Sign() < 0 || key.BitLen() > hashBits {
		return nil, invalid("The hash key %q is not a decimal number from 0 to 2^128 - 1.", text)
	}
	return key, nil
}

// hashRange includes both its ends.
type hashRange struct{ first, last *big.Int }

func (r hashRange) has(key *big.Int) bool { return r.first.Cmp(key) <= 0 && key.Cmp(r.last) <= 0 }

func (r hashRange) isJustBelow(other hashRange) bool { return previous(other.first).Cmp(r.last) == 0 }

func previous(key *big.Int) *big.Int { return new(big.Int).Sub(key, big.NewInt(1)) }

func equalRanges(count int) []hashRange {
	start := func(index int) *big.Int {
		scaled := new(big.Int).Lsh(big.NewInt(int64(index)), hashBits)
		return scaled.Div(scaled, big.NewInt(int64(count)))
	}
	ranges := make([]hashRange, count)
	for i := range ranges {
		ranges[i] = hashRange{start(i), previous(start(i + 1))}
	}
	return ranges
}

type rangeDescription struct{ StartingHashKey, EndingHashKey string }

func (r hashRange) describe() rangeDescription {
	return rangeDescription{r.first.String(), r.last.String()}
}

package change

// OriginKind is one of the ways by which documents reach the engine.
type OriginKind int

// The kinds of origin.
const (
	FromShard  OriginKind = iota // Lambda delivers them from the stream.
	FromBucket                   // A redrive reads them from a batch that Lambda gave up on.
	FromParcel                   // A drain reads them from the parking queue.
	FromLetter                   // A redrive reads them from the dead-letter queue.
)

// Origin is where documents came from. The zero value is their shard.
type Origin struct {
	Kind OriginKind
	// Name tells one abandoned batch, or one parcel, from another.
	Name string
}

// Late reports whether the shard has moved on, so that later writes may have reached the items first.
func (o Origin) Late() bool { return o.Kind != FromShard }

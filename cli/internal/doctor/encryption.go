package doctor

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// encrypted is a resource with a KMS key.
type encrypted struct {
	what, key string
	actions   []string
	// mayBeAWSKey is for tables: DynamoDB names its own key by an ARN, just as it names a customer's.
	mayBeAWSKey bool
	// inOtherAccount is about the resource. Its key may be named by an id alone, which does not show the account.
	inOtherAccount bool
}

// judgeEncryption checks that the role may use the customer keys of the stream, the tables and the queues.
func (e *examination) judgeEncryption(ctx context.Context, w *worker) []Finding {
	resources, unreadResources := e.findEncrypted(ctx, w)
	var found []Finding
	if len(unreadResources) > 0 {
		found = append(found, unchecked("doctor does not know the key of %s", strings.Join(unreadResources, " or ")))
	}
	for _, r := range resources {
		switch isAWSKey := strings.Contains(r.key, "alias/aws/"); {
		case isAWSKey && r.inOtherAccount:
			found = append(found, fault("%s is in another account and uses the key %s, which no other account may use, so Lambda cannot read it",
				r.what, r.key).fix("have its owner encrypt it with a customer key that the role may use, and add that to the stack's OtherKmsKeyArns"))
		case r.key != "" && !isAWSKey:
			found = append(found, e.judgeEncrypted(ctx, w, r))
		}
	}
	return orElse(found, ok("the stream, the tables and the queues use no customer key"))
}

func (e *examination) findEncrypted(ctx context.Context, w *worker) (resources []encrypted, unreadResources []string) {
	decrypt := actionsOf("kms", "Decrypt")
	if summary, err := e.readStream(ctx); err == nil {
		foreign := w.isInOtherAccount(aws.ToString(summary.StreamARN))
		resources = append(resources, encrypted{what: "the stream", key: aws.ToString(summary.KeyId), actions: decrypt, inOtherAccount: foreign})
	} else {
		unreadResources = append(unreadResources, "the stream")
	}
	for _, table := range append(e.dataTables(), e.StatusTable) {
		switch described, err := e.readTable(ctx, table); {
		case err != nil:
			unreadResources = append(unreadResources, "table "+table)
		case described.SSEDescription != nil:
			key := aws.ToString(described.SSEDescription.KMSMasterKeyArn)
			resources = append(resources, encrypted{what: "table " + table, key: key, actions: decrypt, mayBeAWSKey: true})
		}
	}
	for _, named := range [][2]string{{"the dead-letter queue", e.QueueURL}, {"the parking queue", e.ParkQueueURL}} {
		what, url := named[0], named[1]
		if url == "" {
			continue
		}
		if q, err := e.readQueue(ctx, url); err == nil {
			actions := actionsOf("kms", "Decrypt", "GenerateDataKey")
			resources = append(resources, encrypted{what: what, key: q.attributes["KmsMasterKeyId"], actions: actions})
		} else {
			unreadResources = append(unreadResources, what)
		}
	}
	return resources, unreadResources
}

// judgeEncrypted never finds a fault, because a key's own policy can allow what the role's policies do not.
func (e *examination) judgeEncrypted(ctx context.Context, w *worker, r encrypted) Finding {
	if strings.Contains(r.key, "alias/") || r.inOtherAccount || w.isInOtherAccount(r.key) {
		return unchecked("%s uses the key %s, and doctor cannot follow an alias or look into another account", r.what, r.key).fix(tryProbe)
	}
	if !arn.IsARN(r.key) {
		r.key = w.arnOf("kms", "key/"+r.key)
	}
	switch ruled, err := e.simulate(ctx, w, r.key, r.actions); {
	case err != nil:
		return notRead("role "+w.roleName(), "iam:SimulatePrincipalPolicy", err)
	case len(ruled.denied) > 0 && r.mayBeAWSKey:
		return unchecked("role %s may not use the key %s of %s. That is fine for DynamoDB's own key, which doctor cannot tell from yours",
			w.roleName(), r.key, r.what).fix("if it is your key, add it to the stack's OtherKmsKeyArns")
	case len(ruled.denied) > 0:
		return warning("role %s may not call %s on the key %s of %s. Unless the key's own policy allows it, records wait until they expire",
			w.roleName(), strings.Join(ruled.denied, ", "), r.key, r.what).fix("allow the role that. For the stream of a stack, use OtherKmsKeyArns")
	case len(ruled.undecided) > 0:
		return ruled.doubt(w, "the key of "+r.what)
	}
	return ok("the role's policies allow the key of %s; the key's own policy and state were not read", r.what)
}

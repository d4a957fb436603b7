package doctor

import (
	"context"

	"github.com/sluice/sluice/internal/retry"
)

// judgeSecrets never reads a secret's value.
func (e *examination) judgeSecrets(ctx context.Context) (found []Finding) {
	if e.pipeline == nil {
		return []Finding{unchecked("there is no pipeline to take their names from")}
	}
	for _, id := range e.pipeline.secrets {
		found = append(found, e.judgeSecret(ctx, id))
	}
	return orElse(found, ok("%s names no secret", e.pipeline.name()))
}

func (e *examination) judgeSecret(ctx context.Context, id string) Finding {
	const stall = "so the worker cannot call the service, and records wait on the stream"
	switch secret, err := e.readSecret(ctx, id); {
	case isMissing(err) && !e.pipeline.deployed:
		return unchecked("secret %s does not exist. Your copy of the pipeline names it, but doctor cannot tell whether the worker needs it", id)
	case isMissing(err):
		return fault("secret %s does not exist, %s", id, stall).fix("create the secret, or correct its name in the pipeline")
	case retry.IsDenied(err):
		return notRead("secret "+id, "secretsmanager:DescribeSecret", err).
			fix("check that the secret exists and is in the stack's SecretArns, which allows you secretsmanager:DescribeSecret")
	case err != nil:
		return notRead("secret "+id, "secretsmanager:DescribeSecret", err)
	case secret.DeletedDate != nil:
		return fault("secret %s is scheduled for deletion, %s", id, stall).
			fix("find out why it was deleted. Then name its successor in the pipeline, or restore it")
	}
	return ok("secret %s exists; its value was not read", id)
}

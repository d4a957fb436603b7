package record

import "bytes"

// A probe is not JSON. An older worker, which does not know probes, then refuses it and cannot store it as an item.
const probePrefix = "sluice-probe "

// Probe is the record that `sluice doctor` sends. The worker counts it under the job, and writes nothing.
func Probe(job string) []byte { return []byte(probePrefix + job) }

// ProbeJob returns the job of a probe, and false for any other data.
func ProbeJob(data []byte) (string, bool) {
	job, marked := bytes.CutPrefix(data, []byte(probePrefix))
	if !marked || CheckJob(string(job)) != nil {
		return "", false
	}
	return string(job), true
}

package options

import "flag"

// An option is one of the server's, as a flag. Values stay text, so that it is the server that
// says what is wrong with one.
type option struct {
	name  string
	usage string
	// isSwitch lets the flag stand without a value.
	isSwitch bool
	value    string
}

func (o *option) String() string         { return o.value }
func (o *option) Set(value string) error { o.value = value; return nil }
func (o *option) IsBoolFlag() bool       { return o.isSwitch }

// The flag package panics at a second flag of one name. Beam's Dataflow runner defines these
// two, and many tests have an -update of their own, so here they take a prefix.
var prefixed = map[string]bool{"update": true, "transform_name_mapping": true}

func (o *option) flagName() string {
	if prefixed[o.name] {
		return "fresnel_" + o.name
	}
	return o.name
}

// The server's options, but for those that act only on Python.
var table = []*option{
	{name: "checkpointing_interval", usage: "Take a checkpoint every so many `MILLISECONDS`"},
	{name: "update", isSwitch: true, usage: "Replace the running job that has this job_name, and keep its state"},
	{name: "transform_name_mapping", usage: "For an update: a `JSON` object from old step names to new ones"},
	{name: "fresnel_no_coder_check", isSwitch: true, usage: "For an update: accept coders that differ"},
	{name: "fresnel_resume", usage: "Go on from where the `JOB` with this id failed"},
	{name: "fresnel_no_cut", isSwitch: true, usage: "Do not save the job's progress if it fails (default true in a test)"},
	{name: "fresnel_retries", usage: "Run a failed bundle again up to `COUNT` times"},
	{name: "fresnel_remote", usage: "Hand the job to the job server that --endpoint knows by this `NAME`"},
	{name: "fresnel_strict", isSwitch: true, usage: "Do what a distributed runner may do; =SEED repeats its choices"},
	{name: "fresnel_no_fusion", isSwitch: true, usage: "Give each step a stage of its own"},
	{name: "fresnel_no_lifting", isSwitch: true, usage: "Combine only after the grouping"},
	{name: "fresnel_no_splitting", isSwitch: true, usage: "Split no bundle, except to drain or update the job"},
	{name: "fresnel_no_sampling", isSwitch: true, usage: "Keep no samples of elements or keys"},
	{name: "fresnel_no_cache_tokens", isSwitch: true, usage: "Let workers keep no side input between bundles"},
	{name: "fresnel_no_embedding", isSwitch: true, usage: "Keep all elements on the data stream"},
	{name: "fresnel_no_short_ids", isSwitch: true, usage: "Do not offer short ids for metrics"},
	{name: "fresnel_no_paging", isSwitch: true, usage: "Send each group as one element"},
	{name: "fresnel_no_real_clock", isSwitch: true, usage: "Skip to the next processing-time timer when the job is quiet"},
	{name: "fresnel_debug", usage: "Have the server log decoded messages on these `TOPICS`"},
	{name: "fresnel_pedantic", isSwitch: true, usage: "Fail the job at a worker's fault that could be made up for"},
}

func init() {
	for _, o := range table {
		flag.Var(o, o.flagName(), o.usage)
	}
}

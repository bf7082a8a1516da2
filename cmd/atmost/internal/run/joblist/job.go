package joblist

import (
	"os"
	"strings"
)

// A Job is what one command is made from.
type Job struct {
	Number   int // from 1
	Failures int // of its attempts so far, refusals aside

	// Many jobs wait at once, and with -n a slice would outweigh their text.
	values string // joined by sep, which none contains
	sep    string
	count  int
	files  map[string]bool
}

func newJob(values ...string) Job {
	return Job{values: strings.Join(values, "\x00"), sep: "\x00", count: len(values)}
}

// Values returns the job's items, or their columns.
func (j *Job) Values() []string { return strings.SplitN(j.values, j.sep, j.count) }

// IsFile reports whether value named a file when that was first asked. A retry
// must get the same arguments, even if the attempt before removed the file.
func (j *Job) IsFile(value string) bool {
	if _, asked := j.files[value]; !asked {
		if j.files == nil {
			j.files = map[string]bool{}
		}
		_, err := os.Lstat(value)
		j.files[value] = err == nil
	}
	return j.files[value]
}

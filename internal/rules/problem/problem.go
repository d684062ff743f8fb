// Package problem has the type in which the rules say why a pod cannot run. An event prints it as
// one sentence, and the kubectl plugin prints its cause and its cure under separate headings.
package problem

import "fmt"

// Problem is something that keeps a pod from running. A nil *Problem means that there is none.
// Both fields are clauses: they start in lower case and have no final period.
type Problem struct {
	// Cause says what is wrong, as in "claim data does not exist".
	Cause string
	// Cure says what the user can do, as in "create it". It is empty if the rules have no advice.
	Cure string
}

// New returns a Problem with the formatted cause, and no cure.
func New(format string, args ...any) *Problem {
	return &Problem{Cause: fmt.Sprintf(format, args...)}
}

// From returns err if it is a Problem. The text of any other error becomes the cause, with no cure.
func From(err error) *Problem {
	if p, ok := err.(*Problem); ok { //nolint:errorlint // Unwrapping would drop the words that the wrapper added.
		return p
	}
	return &Problem{Cause: err.Error()}
}

// WithCure returns a copy that has the formatted cure.
func (p *Problem) WithCure(format string, args ...any) *Problem {
	return &Problem{Cause: p.Cause, Cure: fmt.Sprintf(format, args...)}
}

// WithPrefix returns a copy whose cause starts with the formatted text, such as the name of the object at fault.
func (p *Problem) WithPrefix(format string, args ...any) *Problem {
	return &Problem{Cause: fmt.Sprintf(format, args...) + p.Cause, Cure: p.Cure}
}

// String returns "cause: cure", or only the cause if there is no cure. It returns "" for nil.
func (p *Problem) String() string {
	switch {
	case p == nil:
		return ""
	case p.Cure == "":
		return p.Cause
	default:
		return p.Cause + ": " + p.Cure
	}
}

// Error lets a parser return a Problem as its error.
func (p *Problem) Error() string { return p.String() }

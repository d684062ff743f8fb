package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// mostDomains is how many of a constraint's domains are listed. On hostnames there may be thousands.
const mostDomains = 12

// Print writes the diagnosis first and the cure last, with the evidence between them.
func (r *Report) Print(s *screen.Screen) {
	style := screen.Green
	switch {
	case r.State.NeedsCure():
		style = screen.Red
	case r.State == diagnose.Waiting:
		style = screen.Yellow
	}
	s.Say(0, style.Of(fmt.Sprintf("%s is %s (scheduler: %s)", r.Pod, r.State, r.Scheduler)))
	s.Text(2, r.Why)
	r.printVolumes(s)
	for i := range r.Spread {
		r.Spread[i].print(s)
	}
	if r.DiskSpread != nil {
		r.DiskSpread.print(s)
	}
	if len(r.Limits) > 0 {
		s.Heading("Limits of node " + r.Node)
		for _, reading := range r.Limits {
			s.Text(2, reading)
		}
	}
	if r.isPending {
		r.printNodes(s)
		r.printGroups(s)
		r.printRequest(s)
	}
	if len(r.Events) > 0 {
		s.Heading("Latest events")
		for _, e := range r.Events {
			s.Text(2, fmt.Sprintf("%s, %s ago", e.Reason, e.Age))
			s.Say(4, screen.Faint.Of(e.Message))
		}
	}
	s.Heading("What to do")
	s.Text(2, cmp.Or(r.Cure, "Nothing."))
	if r.Command != "" {
		s.Script(4, []string{r.Command})
	}
}

func (r *Report) printVolumes(s *screen.Screen) {
	if len(r.Volumes) > 0 {
		s.Heading("Volumes")
	}
	for _, v := range r.Volumes {
		claim := "claim " + v.Claim
		if v.Size != "" {
			claim += fmt.Sprintf(" (%s, class %s)", v.Size, cmp.Or(v.Class, "unset"))
		}
		s.Text(2, claim)
		arrow := screen.Faint.Of("->")
		switch {
		case v.Volume != "":
			s.Item(4, arrow, fmt.Sprintf("volume %s (%s)", v.Volume, cmp.Or(v.Driver, "no CSI driver")))
		case v.Where != "":
			s.Item(4, arrow, "no volume yet")
		}
		if v.Where != "" {
			s.Item(4, arrow, v.Where)
		}
		if v.Problem != "" {
			s.Item(4, screen.Red.Of("!!"), v.Problem)
		}
	}
}

func (c *Spread) print(s *screen.Screen) {
	s.Heading("Spread on " + c.Key)
	terms := fmt.Sprintf("maxSkew %d for pods with %s", c.MaxSkew, cmp.Or(c.Selector, "no selector"))
	if c.MinDomains > 1 {
		terms += fmt.Sprintf(", and minDomains %d", c.MinDomains)
	}
	if c.Waived {
		terms += ". It does not hold this pod, whose disk fixes its zone."
	}
	s.Text(2, terms)
	if len(c.Domains) == 0 {
		s.Text(2, "No node or NodeGroup has that label.")
		return
	}
	rows := [][]screen.Span{screen.Row(screen.Faint, "DOMAIN", "OTHER REPLICAS", "")}
	for _, d := range c.Domains[:min(len(c.Domains), mostDomains)] {
		note := screen.Green.Of("allowed")
		switch {
		case c.Waived:
			note.Text = ""
		case !d.Allowed:
			note = screen.Red.Of("would exceed maxSkew")
		}
		if d.Unavailable {
			note = screen.Red.Of(note.Text + " (Unavailable)")
		}
		rows = append(rows, append(screen.Row(screen.Plain, d.Name, fmt.Sprint(d.Replicas)), note))
	}
	s.Table(2, 2, rows...)
	if more := len(c.Domains) - mostDomains; more > 0 {
		s.Text(2, fmt.Sprintf("And %d more, which -o yaml shows.", more))
	}
}

func (r *Report) printNodes(s *screen.Screen) {
	s.Heading("Nodes and their limits")
	if len(r.Nodes) == 0 {
		s.Text(2, "The cluster has no node.")
		return
	}
	rows := [][]screen.Span{screen.Row(screen.Faint, "ZONE", "NODES", "THE POD")}
	for _, n := range r.Nodes {
		rows = append(rows, screen.Row(screen.Plain, cmp.Or(n.Zone, "none"), fmt.Sprint(n.Nodes), fmt.Sprintf("%s [%s]", n.Answer, n.Example)))
	}
	s.Table(2, 2, rows...)
}

func (r *Report) printGroups(s *screen.Screen) {
	s.Heading("NodeGroups")
	if len(r.Groups) == 0 {
		s.Text(2, "There is none, so only zones that have a node are known.")
	}
	for _, g := range r.Groups {
		if g.WhyNot != "" {
			s.Item(2, screen.Red.Of("-"), fmt.Sprintf("%s is not eligible: %s", g.Name, g.WhyNot))
		} else {
			s.Item(2, screen.Green.Of("+"), fmt.Sprintf("%s is eligible in %s, by the method %s", g.Name, strings.Join(g.EligibleIn, ", "), g.Method))
		}
		for _, zone := range slices.Sorted(maps.Keys(g.Unavailable)) {
			s.Say(4, screen.Red.Of(fmt.Sprintf("but zone %s is Unavailable: %s", zone, g.Unavailable[zone])))
		}
		for _, mistake := range g.Mistakes {
			s.Say(4, screen.Red.Of(mistake))
		}
	}
}

func (r *Report) printRequest(s *screen.Screen) {
	if len(r.Groups) == 0 {
		return
	}
	s.Heading("Request")
	request := r.Request
	if request == nil {
		s.Text(2, "None is outstanding for this pod.")
		return
	}
	s.Text(2, fmt.Sprintf("%s is %s: one node of NodeGroup %s in zone %s, ordered %s ago, with a timeout of %s.",
		request.ID, request.State, request.Group, request.Zone, request.Age, request.Timeout))
	if request.Placeholder != "" {
		s.Text(2, fmt.Sprintf("Its placeholder is pod %s, in namespace %s.", request.Placeholder, v1alpha1.PlaceholderNamespace))
	}
	if request.Instance != "" {
		s.Text(2, fmt.Sprintf("The cloud has launched instance %s.", request.Instance))
	}
}

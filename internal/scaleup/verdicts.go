package scaleup

import (
	"fmt"
	"slices"
	"strings"

	"zonewise.dev/zonewise/internal/demand"
	"zonewise.dev/zonewise/internal/report"
	"zonewise.dev/zonewise/internal/scaleup/plan"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// mostFailedWrites is how often a group's status may fail to be written before the pods of requests that are yet to be made are told, and shown to autoscalers again.
const mostFailedWrites = 8

// publish hands each waiting pod's verdict to the board.
func (r *round) publish() {
	r.noteDeclines()
	for _, p := range slices.Concat(r.pods, r.nominated) {
		if !p.Profile.ZoneDemand {
			continue
		}
		outcome := r.plan.Outcomes[p.UID]
		if order := outcome.Order; order != nil && r.recordOf(order.Group).failedWrites >= mostFailedWrites && !r.books[order.Group.Name].IsMade(order.ID) {
			outcome.Covered, outcome.Why = false, fmt.Sprintf("the status of NodeGroup %s cannot be written: %v", order.Group.Name, r.unwritten[order.Group.Name])
		}
		verdict := &report.Verdict{Needed: p.Demand.Needed, Reason: p.Demand.Reason, Covered: outcome.Covered, Sentences: p.Demand.Sentences(), EventsOnly: p.Assisted}
		if sentence, says := outcome.Sentence(); says {
			verdict.Sentences = append(verdict.Sentences, sentence)
		}
		if order := outcome.Order; order != nil && r.declines[order.ID] != "" {
			verdict.Sentences = append(verdict.Sentences, demand.Sentence{Reason: v1alpha1.EventNotTriggerScaleUp, Message: r.declines[order.ID]})
		}
		r.Board.Publish(p.Pod.Pod, verdict)
	}
}

// noteDeclines keeps the autoscaler's refusal of a request for as long as the request lasts, though its placeholder be replaced.
func (r *round) noteDeclines() {
	declines := map[string]string{}
	for _, order := range r.plan.Orders {
		declines[order.ID] = r.declines[order.ID]
		for _, placeholder := range r.model.View.PlaceholdersOf(order.ID) {
			if message, declined := r.autoscaler.declines(placeholder); declined {
				declines[order.ID] = r.passOn(order, message)
			}
		}
	}
	r.declines = declines
}

// passOn words the autoscaler's refusal of a placeholder for the pods behind it.
func (r *round) passOn(order *plan.Order, message string) string {
	g := order.Group
	// The pods may fit one by one, and only the size that they were packed to be wrong.
	if rec := r.recordOf(g); len(order.Carried) > 1 && !rec.memory.Unsized && strings.Contains(message, "Insufficient") {
		rec.memory.Unsized = true
		r.dueAt(r.model.Now)
	}
	cure := "Check that a cloud group has this NodeGroup's labels, taints and size, and is below its maximum."
	if g.Method == v1alpha1.MethodPinned {
		cure += " If one cloud group spans several zones, set spec.scaleUp.method to Walk or AWSLaunch."
	}
	return fmt.Sprintf("Cluster Autoscaler declined (NotTriggerScaleUp) the request to NodeGroup %s for zone %s: %.500s. %s",
		g.Name, order.Zone, strings.TrimRight(message, ". "), cure)
}

package aws

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

const (
	instanceType      = "m6i.2xlarge"
	otherInstanceType = "m7i.2xlarge"
	maxTokenLength    = 64
)

// launchRecord is what a client token stands for. The model assumes that a reply
// with no instance is kept too, so that only a new token gets a new attempt.
type launchRecord struct {
	parameters string
	reply      launchReply
}

// launch serves LaunchInstances, and returns the instances that the call started.
func (s *Server) launch(form url.Values, fault Fault) (reply, []Instance) {
	s.mu.Lock()
	defer s.mu.Unlock()

	name, token := form.Get("AutoScalingGroupName"), form.Get("ClientToken")
	count, err := strconv.Atoi(form.Get("RequestedCapacity"))
	group, found := s.groups[name]
	switch {
	case err != nil || count < 1:
		return invalid("RequestedCapacity must be at least 1"), nil
	case token == "" || len(token) > maxTokenLength:
		return invalid("ClientToken must have 1 to %d characters", maxTokenLength), nil
	case !found:
		return invalid("AutoScalingGroup name not found - %s", name), nil
	}

	// The model assumes that a launch raises the desired capacity, and is rejected beyond MaxSize.
	tooMany := s.desired[name]+count > group.MaxSize
	earlier, repeated := s.tokens[token]
	switch {
	case tooMany && (!repeated || fault == SizeBeforeToken):
		return invalid("The requested capacity exceeds the Maximum Size of %d", group.MaxSize), nil
	case repeated && earlier.parameters != form.Encode():
		return errorReply{status: http.StatusBadRequest, Code: "IdempotentParameterMismatch", Message: "The token was used with other parameters"}, nil
	case repeated:
		return earlier.reply, nil
	case group.WarmPool:
		return errorReply{status: http.StatusBadRequest, Code: "UnsupportedOperation", Message: "The group has a warm pool"}, nil
	}

	zones := members(form, "AvailabilityZones")
	if len(zones) == 0 {
		zones = group.Zones
	}
	if len(zones) != 1 || !slices.Contains(group.Zones, zones[0]) {
		return invalid("Specify one of the group's Availability Zones %v", group.Zones), nil
	}

	answer, started := s.provision(name, zones[0], count)
	answer.Token = token
	if fault == Partial {
		answer.Errors = append(answer.Errors, noCapacity(otherInstanceType, zones[0]))
	}
	s.tokens[token] = launchRecord{parameters: form.Encode(), reply: answer}
	if fault == Unfinished {
		return launchReply{Group: name, Token: token}, started
	}
	return answer, started
}

func (s *Server) provision(group, zone string, count int) (launchReply, []Instance) {
	if s.exhausted[zone] {
		return launchReply{Group: group, Errors: []launchError{noCapacity(instanceType, zone)}}, nil
	}
	batch := instanceBatch{Zone: zone, InstanceType: instanceType}
	var started []Instance
	for range count {
		instance := s.add(group, zone)
		started = append(started, instance)
		batch.IDs = append(batch.IDs, instance.ID)
	}
	return launchReply{Group: group, Instances: []instanceBatch{batch}}, started
}

func noCapacity(instanceType, zone string) launchError {
	return launchError{
		Zone: zone, InstanceType: instanceType, Code: "InsufficientInstanceCapacity",
		Message: "There is not enough " + instanceType + " capacity in " + zone,
	}
}

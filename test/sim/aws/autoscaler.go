package aws

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The operations that only Cluster Autoscaler calls. The last is one of EC2.
const (
	SetSize            Action = "SetDesiredCapacity"
	TerminateInstance  Action = "TerminateInstanceInAutoScalingGroup"
	DescribeActivities Action = "DescribeScalingActivities"
	DescribeTemplate   Action = "DescribeLaunchTemplateVersions"
)

// CloudConfig returns the content of a file for Cluster Autoscaler's --cloud-config, which points each
// service that it calls at the server. It needs this beside Env, as it ignores AWS_ENDPOINT_URL.
func (s *Server) CloudConfig() string {
	var config strings.Builder
	for _, service := range []string{"autoscaling", "ec2", "eks"} {
		fmt.Fprintf(&config, "[ServiceOverride %[1]q]\nService=%[1]s\nRegion=%[2]s\nSigningRegion=%[2]s\nURL=%[3]s\n", service, region, s.http.URL)
	}
	return config.String()
}

func (s *Server) setSize(form url.Values) reply {
	name := form.Get("AutoScalingGroupName")
	s.mu.Lock()
	group, found := s.groups[name]
	s.mu.Unlock()
	size, err := strconv.Atoi(form.Get("DesiredCapacity"))
	switch {
	case !found:
		return invalid("AutoScalingGroup name not found - %s", name)
	case err != nil || size < 0 || size > group.MaxSize:
		return invalid("DesiredCapacity must be from 0 to %d", group.MaxSize)
	}
	s.SetDesiredCapacity(name, size)
	return setSizeReply{}
}

func (s *Server) terminateInstance(form url.Values) reply {
	id := form.Get("InstanceId")
	switch {
	case !slices.ContainsFunc(s.Instances(), func(i Instance) bool { return i.ID == id }):
		return invalid("Instance Id not found - %s", id)
	case form.Get("ShouldDecrementDesiredCapacity") != "true":
		return invalid("The model does not replace an instance")
	}
	s.Terminate(id)
	return terminateReply{Description: "Terminating EC2 instance: " + id}
}

// activities reports one failed launch, just now, for as long as a group is short of instances.
func (s *Server) activities(form url.Values) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	var answer activitiesReply
	if name := form.Get("AutoScalingGroupName"); len(s.members(name)) < s.desired[name] {
		answer.Activities = []activity{{Start: time.Now().UTC(), Status: "Failed", Description: "No zone has capacity"}}
	}
	return answer
}

type success struct{}

func (success) httpStatus() int { return http.StatusOK }

type setSizeReply struct {
	success
	XMLName xml.Name `xml:"SetDesiredCapacityResponse"`
}

type terminateReply struct {
	success
	XMLName     xml.Name `xml:"TerminateInstanceInAutoScalingGroupResponse"`
	Description string   `xml:"TerminateInstanceInAutoScalingGroupResult>Activity>Description"`
}

type activitiesReply struct {
	success
	XMLName    xml.Name   `xml:"DescribeScalingActivitiesResponse"`
	Activities []activity `xml:"DescribeScalingActivitiesResult>Activities>member"`
}

type activity struct {
	Start       time.Time `xml:"StartTime"`
	Status      string    `xml:"StatusCode"`
	Description string    `xml:"Description"`
}

type templateReply struct {
	success
	XMLName      xml.Name `xml:"DescribeLaunchTemplateVersionsResponse"`
	InstanceType string   `xml:"launchTemplateVersionSet>item>launchTemplateData>instanceType"`
}

package config

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/internal/base/template"
)

func readRoutes(n node) []Route {
	lines := map[string]int{}
	return list(n, func(n node) Route {
		route := readRoute(n)
		// Two such routes would share a consumer group, and each miss half the events.
		identity := route.Name
		if identity == "" {
			identity = fmt.Sprintf("%q %q %q", route.Stream, route.Channel, route.When)
			for _, target := range route.Invalidate {
				identity += " " + template.Describe(target)
			}
		}
		if first, repeated := lines[identity]; repeated && route.Name != "" {
			n.faultf("has the name of the route on line %d", first)
		} else if repeated {
			n.faultf("repeats the route on line %d", first)
		}
		lines[identity] = n.line
		return route
	})
}

func readRoute(n node) Route {
	o := n.object()
	defer o.close()
	stream, channel := o.field("stream"), o.field("channel")
	if stream.given() == channel.given() {
		n.faultf("needs exactly one of stream and channel")
	}
	if strings.ContainsAny(channel.written(), "*?") {
		channel.warnf("is one channel of exactly this name; patterns are not matched")
	}
	return Route{
		Name:       o.field("name").nonEmpty(),
		Stream:     stream.nonEmpty(),
		Channel:    channel.nonEmpty(),
		When:       readWhen(o.field("when")),
		Invalidate: readInvalidate(o.field("invalidate")),
	}
}

func readWhen(n node) map[string][]string {
	when := map[string][]string{}
	for _, field := range n.entries() {
		if !field.is(yaml.SequenceNode) {
			when[field.name] = []string{field.text()}
			continue
		}
		when[field.name] = list(field, node.text)
		if len(when[field.name]) == 0 {
			field.faultf("lists no value, so no event would match")
		}
	}
	return when
}

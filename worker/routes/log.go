package routes

import (
	"github.com/ThreeDotsLabs/watermill"
	"github.com/rs/zerolog"
)

// watermillLog passes Watermill's log to zerolog, lowered to debug and trace.
// Watermill reports every attempt as an error; a route logs an outage once.
type watermillLog struct{ log zerolog.Logger }

func (l watermillLog) Error(msg string, err error, fields watermill.LogFields) {
	l.log.Debug().Err(err).Fields(map[string]any(fields)).Msg(msg)
}

func (l watermillLog) Info(msg string, fields watermill.LogFields)  { l.Trace(msg, fields) }
func (l watermillLog) Debug(msg string, fields watermill.LogFields) { l.Trace(msg, fields) }

func (l watermillLog) Trace(msg string, fields watermill.LogFields) {
	l.log.Trace().Fields(map[string]any(fields)).Msg(msg)
}

func (l watermillLog) With(fields watermill.LogFields) watermill.LoggerAdapter {
	return watermillLog{l.log.With().Fields(map[string]any(fields)).Logger()}
}

package process

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheTriggersNeedAMySQLThatCanRunTheirScript(t *testing.T) {
	for _, version := range []string{"5.7.44-log", "8.0.4", "8.0.28-0ubuntu0.20.04.3"} {
		require.ErrorContains(t, checkMySQLVersion(version), "needs 8.0.29")
	}
	for _, version := range []string{"8.0.29", "8.0.100", "8.4.2", "9.0.0"} {
		require.NoError(t, checkMySQLVersion(version))
	}
}

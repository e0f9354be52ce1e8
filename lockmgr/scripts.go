package lockmgr

import (
	"embed"

	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/script"
)

//go:embed *.lua
var sources embed.FS

var (
	files         = script.Files{sources, lease.Lua}
	acquireScript = script.New[acquireArgs, acquired](files, "acquire")
	renewScript   = script.New[renewArgs, ownership](files, "renew")
	releaseScript = script.New[releaseArgs, ownership](files, "release")
)

// Durations are in milliseconds.
type (
	acquireArgs struct {
		Token    string `lua:"token"`
		Lease    int64  `lua:"lease,text"`
		Patience int64  `lua:"patience,text,optional"`
	}
	renewArgs struct {
		Token string `lua:"token"`
		Lease int64  `lua:"lease,text"`
	}
	releaseArgs struct {
		Token    string `lua:"token"`
		Fence    int64  `lua:"fence,text,optional"`
		Channels string `lua:"channels"`
	}

	acquired struct {
		Fence int64 `lua:"fence,text"`
		Busy  int64 `lua:"busy"`
	}
	ownership struct {
		Owned bool `lua:"owned"`
	}
)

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
	acquireScript = script.New(files, "acquire")
	renewScript   = script.New(files, "renew")
	releaseScript = script.New(files, "release")
)

package system

import "time"

var BullMQ = &System{Name: "bullmq", Label: "BullMQ", Patience: 2 * time.Second, Script: "bullmq/main.js"}

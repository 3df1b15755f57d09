package compiler

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/service/dnsname"
)

// quickBlocks is the size up to which a function is optimized before it is judged too long, since that takes only seconds.
const quickBlocks = 100_000

// checkFit refuses a large function if even a low estimate of its eBPF is over the limit.
func checkFit(f *ir.Func) error {
	if len(f.Blocks) <= quickBlocks {
		return nil
	}
	if least := leastInstructions(f); least > bpfgen.MaxRuleInstructions {
		return &bpfasm.LimitError{What: "or more instructions for its rules", Need: least, Limit: bpfgen.MaxRuleInstructions}
	}
	return nil
}

func leastInstructions(f *ir.Func) int {
	const perReach, perCount, perCall, perChoice = 6, 10, 6, 3
	w := opt.LeastWork(f)
	return w.Tests + w.Loads + perReach*w.Reaches + perCount*w.Counts + perCall*w.Calls + perChoice*w.Choices
}

// memoryForBlocks is about what a pass or a back end takes. Neither can be stopped halfway.
func memoryForBlocks(f *ir.Func) int64 {
	const perBlock, perValue = 500, 200
	return perBlock*int64(len(f.Blocks)) + perValue*int64(f.NumValues)
}

// memoryForTables is about what it takes to lay a function's tables out for the kernel.
func memoryForTables(f *ir.Func) (bytes int64) {
	for _, set := range f.Sets {
		bytes += 8 * int64(len(set.Entries))
	}
	for _, classifier := range f.Classifiers {
		bytes += 4 * int64(len(classifier.Cells))
	}
	for _, db := range f.Databases {
		bytes += int64(db.TableBytes())
	}
	for _, s := range f.Services {
		if listed, is := s.(dnsname.Listed); is {
			bytes += int64(listed.Table.Bytes())
		}
	}
	const copies = 2
	return copies * bytes
}

func optimize(ctx context.Context, lowered *ir.Func, options opt.Options) (opt.Result, error) {
	if err := memory.Room(memoryForBlocks(lowered)); err != nil {
		return opt.Result{}, err
	}
	return opt.Verified(ctx, lowered, options)
}

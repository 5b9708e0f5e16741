package symd

// #include <symd.h>
import "C"

import (
	"debug/elf"
	"unsafe"
)

// A Recovery says how to recover a register of the caller (DWARF 5, 6.4.1).
type Recovery uint16

const (
	Undefined    Recovery = C.SYMD_UNDEFINED
	SameValue    Recovery = C.SYMD_SAME_VALUE
	AtOffset     Recovery = C.SYMD_AT_OFFSET // saved at the CFA plus Operand
	Offset       Recovery = C.SYMD_OFFSET
	Register     Recovery = C.SYMD_REGISTER
	AtExpression Recovery = C.SYMD_AT_EXPRESSION
	Expression   Recovery = C.SYMD_EXPRESSION
)

// RuleFlags are those of enum symd_rule_flag.
type RuleFlags uint16

const (
	SignalFrame  RuleFlags = C.SYMD_SIGNAL_FRAME
	SignedReturn RuleFlags = C.SYMD_SIGNED_RETURN
	InjectedCall RuleFlags = C.SYMD_INJECTED_CALL
	StackSwitch  RuleFlags = C.SYMD_STACK_SWITCH
)

// A RuleSource says where a rule came from.
type RuleSource uint16

const (
	FromEHFrame    RuleSource = C.SYMD_FROM_EH_FRAME
	FromDebugFrame RuleSource = C.SYMD_FROM_DEBUG_FRAME
	FromCode       RuleSource = C.SYMD_FROM_CODE
	FromBreakpad   RuleSource = C.SYMD_FROM_BREAKPAD
)

// A RegisterRule recovers the register with the DWARF number Column.
type RegisterRule struct {
	Column     uint16
	Recovery   Recovery
	Operand    int64
	Expression []byte
}

// A Rule recovers the caller's registers.
type Rule struct {
	CFA          RegisterRule // an Offset from the register Column, or an Expression
	Registers    []RegisterRule
	ReturnColumn uint16
	Flags        RuleFlags
	Source       RuleSource
	Machine      elf.Machine
}

// A RuleAnswer is the rule, or the lack of one, for the ELF addresses [Start, End).
type RuleAnswer struct {
	Rule       *Rule
	Start, End uint64
	Status     Status
	Reason     string
}

// RegisterName is such as "rsp", or empty.
func RegisterName(machine elf.Machine, column uint16) string {
	return C.GoString(C.symd_register_name(C.uint32_t(machine), C.uint(column)))
}

func registerRule(rule *C.struct_symd_rule, own C.struct_symd_register_rule) RegisterRule {
	var expression []byte
	if own.expression_size > 0 {
		start := unsafe.Add(unsafe.Pointer(rule.expressions), own.operand)
		expression = C.GoBytes(start, C.int(own.expression_size))
	}
	return RegisterRule{uint16(own.column), Recovery(own.recovery), int64(own.operand), expression}
}

func ruleOf(rule *C.struct_symd_rule) *Rule {
	if rule == nil {
		return nil
	}
	registers := make([]RegisterRule, rule.register_count)
	for i, own := range unsafe.Slice(rule.registers, rule.register_count) {
		registers[i] = registerRule(rule, own)
	}
	return &Rule{registerRule(rule, rule.cfa), registers, uint16(rule.return_column),
		RuleFlags(rule.flags), RuleSource(rule.source), elf.Machine(rule.machine)}
}

func ruleAnswers(found []C.struct_symd_rule_answer) []RuleAnswer {
	answers := make([]RuleAnswer, len(found))
	for i, a := range found {
		answers[i] = RuleAnswer{ruleOf(a.rule), uint64(a.start), uint64(a.end), Status(a.status),
			C.GoString(a.reason)}
	}
	return answers
}

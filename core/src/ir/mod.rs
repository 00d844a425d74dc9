//! The intermediate representation that every front end writes and every back end reads.
//!
//! A module is one flat list of scalar SSA instructions. A value is the index of the instruction that makes it.
//! Control flow is structured, and lists (arguments, parameters) are runs of instructions:
//!
//! ```text
//! module     = local* function+                     the entry point has id 0 and no parameters
//! function   = Function Param* sequence End
//! sequence   = item* terminator
//! item       = plain instruction
//!            | Block sequence End Param*            jumps to the block arrive at its End
//!            | If sequence End                      no else: the sequence always leaves
//!            | Arg* (Call | CallIndirect) Param*
//! terminator = Arg* Jump                            to any enclosing block
//!            | Arg* Loop Param* sequence End        left only by a jump
//!            | Arg* Repeat                          directly in a loop: its one back edge
//!            | Arg* Return                          directly in a function
//! ```
//!
//! A value is visible in the rest of its sequence and in all that is nested there. Front ends may also use it
//! after its sequence has ended, meaning its latest value; `passes::build_ssa` removes such uses.
//! Functions do not recurse. Invocations that part at an `If` meet again at the `End` of the block they jump to.

mod builder;
mod evaluate;
mod functions;
mod inst;
pub mod interpreter;
pub mod lower;
mod module;
mod op;
mod operators;
pub mod passes;
mod rewriter;
mod rules;
mod simplify;
pub mod stage;
pub mod text;
pub mod uniformity;
mod validate;

pub use builder::{Builder, Label};
pub use evaluate::{evaluate, float_bits, float_value, identity};
pub use functions::Functions;
pub use inst::{Access, Flags, Inst, Space, Type, Value};
pub use module::{Interface, Module};
pub use op::{Class, Op};
pub use operators::{Operand, Variable};
pub use rewriter::Rewriter;
pub(crate) use simplify::possible_bits;
pub use validate::{Invalid, Scoping, validate};

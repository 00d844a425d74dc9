//! IR as text: `Display` for a module writes it, and [`parse`] reads it.
//!
//! ```text
//! group_size 64 1 1
//! shared_bytes 256
//! table 0000803f00000040                    ; bytes in hexadecimal; each line appends
//! function 0
//!   %id = global_id b32 0
//!   %data = buffer b64 b32:0 set=0 offset=16
//!   %offset = shl b32 %id b32:2
//!   %done = block
//!     %outside = ule bool b32:100 %id
//!     if %outside COLD
//!       jump %done
//!     end
//!     %x = load b32 buffer %data %offset displacement=4
//!     %y = fmul b32 %x b32:0.5 EXACT
//!     store shared none %offset %y
//!     jump %done
//!   end
//!   return
//! end
//! ```
//!
//! A line is an operation and then its fields, in any order but for the operands:
//!
//! | Word | Field |
//! |---|---|
//! | `bool`, `b8` to `b64` | the result's type |
//! | `%name`, `none`, `true`, `false`, `b8:-1`, `b16:0xff`, `b32:1.5`, `b64:undef` | the next operand |
//! | a number | `imm` |
//! | the name of a space or a flag | that space or flag |
//! | `combine=OP` | `combine` |
//! | `stored=TYPE` | `stored`, where it is not the type of what is loaded or stored |
//! | `displacement=N`, `scale=N` | those of an access |
//! | `set=N`, `set=dynamic`, `offset=N` | the binding of a `buffer` |

mod line;
mod parse;
mod print;

pub use parse::{ParseError, Word, parse};

use super::{Inst, Op, Space, Type};

fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Void => "void",
        Type::Bool => "bool",
        Type::B8 => "b8",
        Type::B16 => "b16",
        Type::B32 => "b32",
        Type::B64 => "b64",
    }
}

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Buffer => "buffer",
        Space::Address => "address",
        Space::Shared => "shared",
        Space::Private => "private",
        Space::Push => "push",
        Space::Table => "table",
        Space::Engine => "engine",
        Space::Frame => "frame",
    }
}

/// The `stored` that goes without saying, given the type of the third operand.
fn usual_stored(inst: &Inst, value: Type) -> Type {
    match inst.op {
        Op::Store => value,
        _ if inst.is_access() => inst.ty,
        _ => Type::Void,
    }
}

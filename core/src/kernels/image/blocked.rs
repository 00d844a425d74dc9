//! Where a texel is in a slice of the blocked layout. Its index is [`column`] plus [`row`].

use crate::ir::{Builder, Value};

pub fn column(b: &Builder, x: Value) -> Value {
    b.add(b.add(x, b.and(x, !1)), b.shl(b.and(x, !3), 1))
}

/// `padded_width` is that of the [`crate::format::Surface`].
pub fn row(b: &Builder, y: Value, padded_width: Value) -> Value {
    b.add(row_in_block(b, y), b.mul(b.and(y, !3), padded_width))
}

pub(super) fn row_in_block(b: &Builder, y: Value) -> Value {
    b.add(b.shl(b.and(y, 1), 1), b.shl(b.and(y, 2), 2))
}

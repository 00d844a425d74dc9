//! Where a texel is in a slice of the blocked layout. Its index is [`column`] plus [`row`].

use crate::ir::{Builder, Value};

pub fn column(b: &Builder, x: Value) -> Value {
    b.add(b.add(x, b.and(x, !1)), b.shl(b.and(x, !3), 1))
}

/// `padded_width` is that of the [`crate::format::Surface`].
pub fn row(b: &Builder, y: Value, padded_width: Value) -> Value {
    row_in_bytes(b, y, b.u32(1), padded_width)
}

/// `2 * (y & 1) + 4 * (y & 2) + (y & !3) * padded_width` texels, in the fewest operations on `y`.
pub(super) fn row_in_bytes(b: &Builder, y: Value, texel_bytes: Value, row_bytes: Value) -> Value {
    let rest_of_row = b.sub(row_bytes, b.shl(texel_bytes, 2));
    b.add(b.mul(b.add(y, b.and(y, !1)), b.shl(texel_bytes, 1)), b.mul(b.and(y, !3), rest_of_row))
}

//! The faces of a cube, as the Vulkan specification's "Cube Map Face Selection" has them.

use crate::ir::{Builder, Value};
use crate::kernels::floats::Floats;

pub const FACES: u32 = 6;

#[derive(Clone, Copy)]
pub struct Face {
    is_z: Value,
    /// Counts only where it is not z.
    is_y: Value,
    is_negative: Value,
}

impl Face {
    /// The one that a direction points at.
    pub fn of(b: &Builder, direction: [Value; 3]) -> Self {
        let [x, y, z] = direction.map(|component| b.fabs(component));
        let (is_z, is_y) = (b.fle(b.fmax(x, y), z), b.fle(x, y));
        let major = b.select(is_z, direction[2], b.select(is_y, direction[1], direction[0]));
        Self { is_z, is_y, is_negative: b.flt(major, 0.0) }
    }

    pub fn number(&self, b: &Builder) -> Value {
        let positive = self.by_axis(b, [0, 2, 4].map(|number| b.u32(number)));
        b.select(self.is_negative, b.add(positive, 1), positive)
    }

    fn by_axis(&self, b: &Builder, [x, y, z]: [Value; 3]) -> Value {
        b.select(self.is_z, z, b.select(self.is_y, y, x))
    }

    /// `number` on a positive face, and its negation on a negative one.
    fn signed(&self, b: &Builder, number: Value) -> Value {
        b.select(self.is_negative, b.fneg(number), number)
    }

    /// How far a vector goes across the face, down it, and out through it.
    pub fn project(&self, b: &Builder, [x, y, z]: [Value; 3]) -> [Value; 3] {
        [
            self.by_axis(b, [b.fneg(self.signed(b, z)), x, self.signed(b, x)]),
            self.by_axis(b, [b.fneg(y), self.signed(b, z), b.fneg(y)]),
            self.signed(b, self.by_axis(b, [x, y, z])),
        ]
    }

    /// The opposite of `project`.
    fn direction(&self, b: &Builder, [across, down, out]: [Value; 3]) -> [Value; 3] {
        let (out, up) = (self.signed(b, out), b.fneg(down));
        [
            self.by_axis(b, [out, across, self.signed(b, across)]),
            self.by_axis(b, [up, out, up]),
            self.by_axis(b, [b.fneg(self.signed(b, across)), self.signed(b, down), out]),
        ]
    }

    /// For a texel just over one edge of this face: its column and row on the next, and that face's number.
    pub fn over_the_edge(&self, b: &Builder, [x, y]: [Value; 2], size: Value) -> [Value; 3] {
        // Counted in half texels from the cube's centre, it is further out than any texel's centre on this face.
        let last = b.sub(size, 1);
        let [across, down] = [x, y].map(|texel| b.to_float(b.sub(b.shl(texel, 1), last)));
        let direction = self.direction(b, [across, down, b.to_float(last)]);
        let next = Self::of(b, direction);
        let [across, down, _] = next.project(b, direction);
        let [x, y] = [across, down].map(|halves| b.ushr(b.add(b.to_integer(halves), last), 1));
        [x, y, next.number(b)]
    }
}

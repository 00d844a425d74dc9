//! What a vertex or fragment shader takes from the stage around it, and gives back.
//!
//! Every value is a `B32`, and truth is one or zero. An input may be read anywhere. Each output is given at most once,
//! directly in the entry point and just before its return. `kernels::raster` replaces both.

use super::{Builder, Inst, Op, Type, Value};

/// Declares an enum whose variants each have an index, and which fits an instruction's `imm`.
macro_rules! ports {
    ($(#[$enum_doc:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$enum_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            const ALL: &[Self] = &[$(Self::$variant,)*];
            pub const COUNT: usize = Self::ALL.len();

            fn imm(self, index: u32) -> u64 {
                self as u64 * PORT_SPACING + u64::from(index)
            }

            /// The port of an instruction, and its index.
            pub fn of(inst: &Inst) -> Option<(Self, usize)> {
                Some((*Self::ALL.get((inst.imm / PORT_SPACING) as usize)?, (inst.imm % PORT_SPACING) as usize))
            }
        }
    };
}

/// Decimal, so that a listing shows the port and the index apart.
const PORT_SPACING: u64 = 1000;

ports! {
    /// The index is zero unless it is said to be a component, or a *word*: four times a location, plus a component.
    Input {
        /// A word of the vertex's attributes: a float, or an integer if its format is one.
        Attribute,
        VertexIndex,
        InstanceIndex,
        BaseVertex,
        BaseInstance,
        DrawIndex,
        ViewIndex,
        /// A word of the provoking vertex.
        Flat,
        /// A word, interpolated with perspective at the place that the two operands give: floats, in pixels from the
        /// pixel's centre.
        Smooth,
        /// The same without perspective.
        Linear,
        /// A component of where to interpolate by default.
        Place,
        /// A component of such a place that the primitive covers.
        Centroid,
        /// A component of the place of the sample that the first operand numbers.
        SamplePlace,
        /// A component.
        FragCoord,
        /// A component.
        PointCoord,
        FrontFacing,
        SampleId,
        SampleMask,
        /// Whether the invocation began as a helper. The shader itself keeps a helper from writing memory.
        IsHelper,
        Layer,
        ViewportIndex,
    }
}

ports! {
    /// Indexed as [`Input`] is.
    Output {
        /// A component.
        Position,
        PointSize,
        Layer,
        ViewportIndex,
        /// A word. Distances have locations of their own: see `abi::draw::CLIP_LOCATION`.
        Varying,
        /// A word: a float, or an integer for a target that holds those.
        Colour,
        /// A component of the second source of blending.
        SecondColour,
        Depth,
        SampleMask,
        /// Whether the invocation was killed or demoted.
        IsDiscarded,
        /// These two are declarations, and their values do not matter.
        EarlyTests,
        PerSample,
    }
}

impl Builder<'_> {
    pub fn stage_input(&self, port: Input, index: u32) -> Value {
        self.stage_input_at(port, index, [self.u32(0); 2])
    }

    pub fn stage_input_at(&self, port: Input, index: u32, operands: [Value; 2]) -> Value {
        self.emit(Inst::new(Op::Input, Type::B32, operands).with_imm(port.imm(index)))
    }

    pub fn stage_output(&self, port: Output, index: u32, value: Value) {
        self.emit(Inst::new(Op::Output, Type::Void, [value]).with_imm(port.imm(index)));
    }

    /// A `B32` as other invocations of the quad have it: the one numbered `n` takes it from `sources[n]`.
    /// In a fragment shader, bit 0 of that number is x and bit 1 is y.
    pub fn across_quad(&self, value: Value, sources: [u64; 4]) -> Value {
        self.quad_shuffle(value, value, sources)
    }

    /// See `Op::QuadShuffle`.
    pub fn quad_shuffle(&self, low: Value, high: Value, lanes: [u64; 4]) -> Value {
        let pattern = lanes.iter().rev().fold(0, |pattern, lane| pattern << 2 | lane);
        self.emit(Inst::new(Op::QuadShuffle, Type::B32, [low, high]).with_imm(pattern))
    }
}

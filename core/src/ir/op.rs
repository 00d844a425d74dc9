//! The operations, in one table.

/// How an operation is typed and what may be done with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Control flow, arguments and parameters.
    Structure,
    /// Operands and result are one integer type.
    Integer,
    /// As `Integer`, or all `Bool`.
    Bitwise,
    /// Operands and result are one float type: 16, 32 or 64 bits.
    Float,
    /// Two integers of one type to `Bool`.
    IntegerCompare,
    /// Two floats of one type to `Bool`.
    FloatCompare,
    /// Computed from its operands alone, with a typing rule of its own.
    Convert,
    /// Has no effect, and the same operands give the same value throughout an invocation.
    Query,
    /// Reads memory.
    Read,
    /// Depends on which invocations of the subgroup are active.
    Subgroup,
    /// Has an effect or an identity, so it is neither merged nor moved.
    Effect,
}

macro_rules! operations {
    ($($(#[$doc:meta])* $variant:ident $name:literal $operands:literal $class:ident,)*) => {
        /// "Any value" below means some value of the type, and never a trap.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Op {
            $($(#[$doc])* $variant,)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self { $(Op::$variant => $name,)* }
            }

            /// How many of an instruction's `args` are used.
            #[inline]
            pub const fn operand_count(self) -> usize {
                const COUNTS: &[u8] = &[$($operands,)*];
                COUNTS[self as usize] as usize
            }

            #[inline]
            pub const fn class(self) -> Class {
                const CLASSES: &[Class] = &[$(Class::$class,)*];
                CLASSES[self as usize]
            }
        }
    };
}

operations! {
    /// What the builder leaves in place of something that it removed. May stand anywhere but inside a list.
    Nop "nop" 0 Structure,
    /// `imm` is the function's id.
    Function "function" 0 Structure,
    Block "block" 0 Structure,
    If "if" 1 Structure,
    Loop "loop" 0 Structure,
    /// Closes the construct that is its operand.
    End "end" 1 Structure,
    Param "param" 0 Structure,
    Arg "arg" 1 Structure,
    /// Its operand is the block.
    Jump "jump" 1 Structure,
    Repeat "repeat" 0 Structure,
    Return "return" 0 Structure,
    /// `imm` is the function's id.
    Call "call" 0 Structure,
    /// Its operand is a `FunctionAddress`, which may differ between invocations. A constant there stands for an
    /// operation on an image, which `kernels::image::lower_images` replaces.
    CallIndirect "call_indirect" 1 Structure,

    /// `imm` holds the bits, zero-extended. Constants stand outside the instruction list and are visible everywhere.
    Const "const" 0 Query,
    /// A constant whose bits nothing depends on.
    Undef "undef" 0 Query,
    /// An opaque `B64` for the function whose id is `imm`.
    FunctionAddress "function_address" 0 Query,

    Add "add" 2 Integer,
    Sub "sub" 2 Integer,
    Mul "mul" 2 Integer,
    UMulHigh "umul_high" 2 Integer,
    SMulHigh "smul_high" 2 Integer,
    /// The five divisions give any value for a zero divisor or on overflow.
    UDiv "udiv" 2 Integer,
    SDiv "sdiv" 2 Integer,
    URem "urem" 2 Integer,
    /// Takes the sign of the dividend.
    SRem "srem" 2 Integer,
    /// Takes the sign of the divisor.
    SMod "smod" 2 Integer,
    /// The three shifts give any value for an amount of the type's width or more.
    Shl "shl" 2 Integer,
    UShr "ushr" 2 Integer,
    SShr "sshr" 2 Integer,
    UMin "umin" 2 Integer,
    UMax "umax" 2 Integer,
    SMin "smin" 2 Integer,
    SMax "smax" 2 Integer,
    BitCount "bit_count" 1 Integer,
    BitReverse "bit_reverse" 1 Integer,
    /// The type's width for zero.
    LeadingZeros "leading_zeros" 1 Integer,
    /// The type's width for zero.
    TrailingZeros "trailing_zeros" 1 Integer,
    And "and" 2 Bitwise,
    Or "or" 2 Bitwise,
    Xor "xor" 2 Bitwise,

    /// Arithmetic rounds to nearest even and keeps denormals. A NaN result is any NaN.
    FAdd "fadd" 2 Float,
    FSub "fsub" 2 Float,
    FMul "fmul" 2 Float,
    /// At 32 bits, this and `Sqrt` need be only as precise as Vulkan asks, unless `Flags::EXACT` or `DENORMALS`.
    /// Gen9 heeds only the second.
    FDiv "fdiv" 2 Float,
    /// Rounds once. At 16 bits it rounds to 32 bits first.
    Fma "fma" 3 Float,
    /// Flips the sign bit.
    FNeg "fneg" 1 Float,
    /// Clears the sign bit.
    FAbs "fabs" 1 Float,
    /// `a < b ? a : b`
    FMin "fmin" 2 Float,
    /// `a > b ? a : b`
    FMax "fmax" 2 Float,
    Sqrt "sqrt" 1 Float,
    Floor "floor" 1 Float,
    Ceil "ceil" 1 Float,
    Trunc "trunc" 1 Float,
    RoundEven "round_even" 1 Float,
    /// This and the next four are only as precise as Vulkan asks. Those four have no 64-bit form.
    InverseSqrt "inverse_sqrt" 1 Float,
    Exp2 "exp2" 1 Float,
    Log2 "log2" 1 Float,
    Sin "sin" 1 Float,
    Cos "cos" 1 Float,
    /// Within 1.5 * 2^-12 of `InverseSqrt`, relatively; a denormal may count as zero. 32 bits only.
    InverseSqrtEstimate "inverse_sqrt_estimate" 1 Float,
    /// Within one ulp of `1 / a`; a denormal operand or result may count as zero. 32 bits, on a machine with no divider.
    Reciprocal "reciprocal" 1 Float,

    Eq "eq" 2 IntegerCompare,
    Ne "ne" 2 IntegerCompare,
    ULt "ult" 2 IntegerCompare,
    ULe "ule" 2 IntegerCompare,
    SLt "slt" 2 IntegerCompare,
    SLe "sle" 2 IntegerCompare,
    FEq "feq" 2 FloatCompare,
    /// The only float comparison that is true for NaN.
    FNe "fne" 2 FloatCompare,
    FLt "flt" 2 FloatCompare,
    FLe "fle" 2 FloatCompare,

    /// `condition ? a : b`, for any type.
    Select "select" 3 Convert,
    ZeroExtend "zero_extend" 1 Convert,
    SignExtend "sign_extend" 1 Convert,
    Truncate "truncate" 1 Convert,
    /// A `B64` from its low and high `B32`.
    Join "join" 2 Convert,
    /// The high `B32` of a `B64`.
    High "high" 1 Convert,
    /// This and `FToU` round toward zero, and give any value for what the result cannot hold.
    FToS "ftos" 1 Convert,
    FToU "ftou" 1 Convert,
    SToF "stof" 1 Convert,
    UToF "utof" 1 Convert,
    /// Between two float widths. Narrowing to 16 bits obeys `Flags::TOWARD_ZERO`.
    FToF "ftof" 1 Convert,
    /// `FToF` from 32 to 16 bits, zero-extended to a `B32`.
    ToHalf "to_half" 1 Convert,
    /// `FToF` from the low 16 bits of a `B32` to 32 bits.
    FromHalf "from_half" 1 Convert,

    /// The built-in inputs are `B32`. `imm` is the axis of the first four.
    LocalId "local_id" 0 Query,
    GlobalId "global_id" 0 Query,
    GroupId "group_id" 0 Query,
    GroupCount "group_count" 0 Query,
    LocalIndex "local_index" 0 Query,
    /// `LocalIndex / SubgroupSize`
    SubgroupId "subgroup_id" 0 Query,
    /// At most 32.
    SubgroupSize "subgroup_size" 0 Query,
    /// `LocalIndex % SubgroupSize`
    LaneIndex "lane_index" 0 Query,

    /// The `B64` handle of a buffer, which on a processor is its descriptor's address: element `args[0]`,
    /// which is in range, of `Inst::binding`.
    Buffer "buffer" 1 Query,
    /// The `B32` size in bytes of the buffer with this handle.
    BufferSize "buffer_size" 1 Query,
    /// The opaque `B32` handle of `imm` bytes of `Space::Private`, a multiple of 4, holding any value.
    Local "local" 0 Effect,
    /// Operands: handle, offset. See `Access`.
    Load "load" 2 Read,
    /// Operands: handle, offset, value.
    Store "store" 3 Effect,
    /// Operands as `Store`. Replaces memory by `combine(memory, value)` and gives the old content. 32 or 64 bits.
    Atomic "atomic" 3 Effect,
    /// Operands as `Store`. Gives the old content.
    Exchange "exchange" 3 Effect,
    /// Operands: handle, offset, value, expected. Gives the old content.
    CompareExchange "compare_exchange" 4 Effect,
    /// Waits for every invocation of the group that has not ended, and is a `Fence`. On Gen9, none may have ended.
    Barrier "barrier" 0 Effect,
    /// Acquires and releases all memory.
    Fence "fence" 0 Effect,

    /// A `B32` with a bit for each active lane whose operand is true.
    Ballot "ballot" 1 Subgroup,
    /// The first operand as the lane that the `B32` second names has it. Any value if that lane is not active.
    Shuffle "shuffle" 2 Subgroup,
    /// `combine` over the active lanes of each cluster of `imm` lanes (a power of two; 0 for the whole subgroup).
    /// The order of combining is open.
    Reduce "reduce" 1 Subgroup,
    /// `combine` over the active lanes up to this one.
    InclusiveScan "inclusive_scan" 1 Subgroup,
    /// `combine` over the active lanes below this one, or its identity.
    ExclusiveScan "exclusive_scan" 1 Subgroup,

    /// From here on: what only vertex and fragment shaders have. This and the next are as [`super::stage`] says.
    Input "input" 2 Query,
    Output "output" 1 Effect,
    /// Within each four lanes, two lanes of the first operand and two of the second, named by bit pairs of `imm`.
    /// Any value from a lane that is not active. Unlike a subgroup operation, it leaves the vector's width open.
    QuadShuffle "quad_shuffle" 2 Query,

    /// Only in a shader that is checked, until `kernels::checks` replaces it. What follows is from word `imm` of the
    /// module. Operands: an index and the length that it must be below, whether the invocation is real, and who it is.
    Mark "mark" 4 Effect,

    /// From here on: what the lane back end lowers to. Starts the code of this subgroup of the group.
    EnterSubgroup "enter_subgroup" 1 Effect,
    /// Keeps a value in the subgroup's slot number `imm`, for lanes that are not active too.
    Save "save" 1 Effect,
    /// As `Save`, for the active lanes alone.
    SaveActive "save_active" 1 Effect,
    Restore "restore" 0 Read,
    /// The address of the running thread's scratch memory.
    Frame "frame" 0 Query,
    /// The address of the constant tables.
    Tables "tables" 0 Query,
    /// Ends the kernel if the word at this address is not zero.
    Poll "poll" 1 Effect,
    /// Operands: address, offset, size. The address of `imm` bytes at that offset of a buffer, or, if some lie
    /// outside it, of a copy with those zeroed.
    Window "window" 3 Read,
    /// One scalar. This and the operations down to `LockedCompareExchange` reach the address in their first operand
    /// plus the unsigned `B32` in their second plus the displacement, unchecked.
    Read "read" 2 Read,
    /// An element for each lane, side by side. The registers of one value lie `scale` registers apart.
    ReadRun "read_run" 2 Read,
    /// Sixteen bytes for each four lanes, `scale` bytes apart (signed).
    ReadQuads "read_quads" 2 Read,
    /// Starts to fetch the cache line, into the cache of level `scale`. The place may be any.
    Prefetch "prefetch" 2 Effect,
    Write "write" 3 Effect,
    /// The fourth operand is a mask, which must be `true` unless 32 bits are stored.
    WriteRun "write_run" 4 Effect,
    WriteQuads "write_quads" 3 Effect,
    LockedAdd "locked_add" 3 Effect,
    LockedExchange "locked_exchange" 3 Effect,
    LockedCompareExchange "locked_compare_exchange" 4 Effect,
    /// Operands: address, signed offsets in units of `scale`, mask. At most 32 bits each; zero where the mask is clear.
    Gather "gather" 3 Read,
    /// Operands: address and offsets as for `Gather`, value, mask.
    Scatter "scatter" 4 Effect,
    /// Operands: address, unsigned offsets. Sixteen bytes for each four lanes, at the offset of their lane `scale`.
    GatherQuads "gather_quads" 2 Read,
    /// `Shuffle` of a `B32` within each register, whose lanes the index's low bits name.
    Permute "permute" 2 Query,
    /// The even bytes, or with bit 0 of `imm` the odd ones, extended to 16 bits: by their sign with bit 1.
    SpreadBytes "spread_bytes" 1 Query,
    /// The sum of the products of the operands' signed 16-bit halves.
    DotHalves "dot_halves" 2 Query,
    /// The same in each register: a `B32` with four bits of `imm` for each lane, or a `Bool` with one.
    LanePattern "lane_pattern" 0 Query,
    /// A `B32` for each lane, which the constant tables hold from byte `imm` on.
    LaneTable "lane_table" 0 Query,
    /// Its operand, which is the address of a cache line.
    LineAligned "line_aligned" 1 Query,
    FirstLane "first_lane" 1 Query,
    /// `Ballot` over all lanes.
    MaskBits "mask_bits" 1 Query,
    Any "any" 1 Query,
    All "all" 1 Query,

    /// From here on: what the Gen9 back end lowers to. The `B32` input numbered `imm` that a thread starts with.
    Pushed "pushed" 0 Query,
    /// The same where each lane has its own. The operand is `LaneIndex`.
    PushedLanes "pushed_lanes" 1 Query,
    /// Its first operand, as a value that counts as varying. The second is `LaneIndex`.
    Spread "spread" 2 Query,
}

impl Op {
    /// Whether [`super::evaluate`] gives its value.
    #[inline]
    pub const fn is_arithmetic(self) -> bool {
        use Class::*;
        matches!(self.class(), Integer | Bitwise | Float | IntegerCompare | FloatCompare | Convert)
    }

    #[inline]
    pub const fn is_comparison(self) -> bool {
        matches!(self.class(), Class::IntegerCompare | Class::FloatCompare)
    }

    #[inline]
    pub const fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | UMulHigh | SMulHigh | UMin | UMax | SMin | SMax | And | Or | Xor)
            || matches!(self, FAdd | FMul | Eq | Ne | FEq | FNe)
    }

    /// Whether it is arithmetic that takes many times as long as an addition.
    #[inline]
    pub const fn is_slow(self) -> bool {
        use Op::*;
        matches!(self, FDiv | Sqrt | InverseSqrt | Exp2 | Log2 | Sin | Cos | UDiv | SDiv | URem | SRem | SMod)
    }

    /// Whether a compute shader cannot have it, since only a stage of drawing or a back end makes it.
    pub const fn is_lowered(self) -> bool {
        self as u8 >= Op::Input as u8
    }

    /// Whether `Arg`s may precede it.
    #[inline]
    pub const fn takes_args(self) -> bool {
        matches!(self, Op::Jump | Op::Loop | Op::Repeat | Op::Return | Op::Call | Op::CallIndirect)
    }

    /// Whether an `End` closes it.
    #[inline]
    pub const fn opens_construct(self) -> bool {
        matches!(self, Op::Function | Op::Block | Op::If | Op::Loop)
    }
}

//! What each machine instruction must decode as, from Intel's Software Developer's Manual, volume 2.
//!
//! A signature gives the files of the result and of the sources: `g`eneral, `v`ector, or `k` for wherever masks
//! live; `V` is a vector that is always in its home, and `F` one that is always fetched.
//! `+m` adds an address, and `+b` one that has no index.
//!
//! A text is in the notation of [`crate::Decoded::lines`], with `;` between instructions and `|` between
//! alternatives, and also:
//!
//! | Notation | Meaning |
//! |---|---|
//! | `$r`, `$a`, `$b`, `$c`, `$m` | the result, the sources, and the memory at the address |
//! | `$a.32`, `$a/2` | 32 bits of it; half a vector of it |
//! | `$i`, `$d`, `$base` | the immediate, and parts of the address |
//! | `$e` | an element that a gather or scatter reaches |
//! | `$q1`, `$o1` | the second quad's memory, and its offset in memory |
//! | `$cc`, `$ncc` | the condition and its opposite |
//! | `{d,q}`, `<vex,evex>` | by size: below 64 bits, and 64; by target: AVX2, and AVX-512 |
//! | `copy x, y` | a `mov`, unless the two are the same |
//! | `name:`, `#name` | a label and its use |
//! | `$r = op(x, y)` | any copies may lead up to `op`; a destination that it also reads is its first argument |

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use scoria_core::ir::Type::{self, B8, B16, B32, B64};
use scoria_core::simd::Target::{self, Avx2, Avx512, Imci};
use scoria_core::simd::machine::{Comparison, Condition, Mask, Opcode, Reading, Scalar, Vector};

#[derive(Clone, Debug)]
pub struct Form {
    pub opcode: Opcode,
    pub sizes: &'static [Type],
    pub targets: &'static [Target],
    pub(super) signature: &'static str,
    pub(super) text: &'static str,
    /// What follows the functions.
    pub(super) cold: &'static str,
    pub(super) immediates: RangeInclusive<i64>,
    /// `$a` and `$b` may change places.
    pub(super) commutes: bool,
    /// It may have a mask, and then keeps the other lanes of `$c` if its result is a vector.
    pub(super) merges: bool,
    /// The ways in which it can fetch a source.
    pub(super) readings: &'static [Reading],
    /// At 32 bits, `$b` may be swizzled.
    pub(super) swizzles: bool,
    pub(super) is_aligned: bool,
}

pub static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let vectors = [lanewise(), fused().into(), masks(), memory()].concat().into_iter().map(Form::hosts).collect();
    [general(), conditional(), scalar_memory(), vectors, super::imci::forms()].concat()
});

pub(super) const BOTH: &[Type] = &[B32, B64];
pub(super) const BYTE: RangeInclusive<i64> = 0..=255;
const SIGNED: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

pub(super) fn form(opcode: Opcode, sizes: &'static [Type], signature: &'static str, text: &'static str) -> Form {
    Form {
        opcode,
        sizes,
        targets: &[Avx2, Avx512, Imci],
        signature,
        text,
        cold: "",
        immediates: 0..=0,
        commutes: false,
        merges: false,
        readings: &[],
        swizzles: false,
        is_aligned: false,
    }
}

impl Form {
    pub(super) fn imm(self, immediates: RangeInclusive<i64>) -> Self {
        Self { immediates, ..self }
    }

    pub(super) fn commutes(self) -> Self {
        Self { commutes: true, ..self }
    }

    pub(super) fn merges(self) -> Self {
        Self { merges: true, ..self }
    }

    pub(super) fn reads(self, readings: &'static [Reading]) -> Self {
        Self { readings, ..self }
    }

    pub(super) fn swizzles(self) -> Self {
        Self { swizzles: true, ..self }
    }

    pub(super) fn aligned(self) -> Self {
        Self { is_aligned: true, ..self }
    }

    pub(super) fn imci(self) -> Self {
        Self { targets: &[Imci], ..self }
    }

    /// Not for IMCI.
    fn hosts(self) -> Self {
        Self { targets: self.targets.strip_suffix(&[Imci]).unwrap_or(self.targets), ..self }
    }

    fn avx2(self) -> Self {
        Self { targets: &[Avx2], ..self }
    }

    fn avx512(self) -> Self {
        Self { targets: &[Avx512], ..self }
    }

    fn cold(self, cold: &'static str) -> Self {
        Self { cold, ..self }
    }
}

#[rustfmt::skip]
fn general() -> Vec<Form> {
    use Scalar::*;
    let scalar = |op, sizes, signature, text| form(Opcode::Scalar(op), sizes, signature, text);
    vec![
        form(Opcode::Constant, BOTH, "g:", "mov $r.32, $i").imm(0..=u32::MAX.into()),
        form(Opcode::Constant, &[B64], "g:", "mov $r.32, $i | mov $r, $i").imm(i64::MIN..=i64::MAX),
        scalar(Add, BOTH, "g:gg", "$r = add($a, $b) | $r = lea([$a.64+$b.64*1+0])").commutes(),
        scalar(Add, BOTH, "g:g", "$r = add($a, $i) | $r = lea([$a.64+$i])").imm(SIGNED),
        scalar(Sub, BOTH, "g:gg", "$r = sub($a, $b)"),
        scalar(Sub, BOTH, "g:g", "$r = sub($a, $i)").imm(SIGNED),
        scalar(And, BOTH, "g:gg", "$r = and($a, $b)").commutes(),
        scalar(And, BOTH, "g:g", "$r = and($a, $i)").imm(SIGNED),
        scalar(Or, BOTH, "g:gg", "$r = or($a, $b)").commutes(),
        scalar(Or, BOTH, "g:g", "$r = or($a, $i)").imm(SIGNED),
        scalar(Xor, BOTH, "g:gg", "$r = xor($a, $b)").commutes(),
        scalar(Xor, BOTH, "g:g", "$r = xor($a, $i)").imm(SIGNED),
        scalar(Mul, BOTH, "g:gg", "$r = imul($a, $b)").commutes(),
        scalar(Mul, BOTH, "g:g", "imul $r, $a, $i").imm(SIGNED),
        scalar(Shl, BOTH, "g:gg", "shlx $r, $a, $b").hosts(),
        scalar(Shl, BOTH, "g:g", "$r = shl($a, $count)").imm(SIGNED),
        scalar(UShr, BOTH, "g:gg", "shrx $r, $a, $b").hosts(),
        scalar(UShr, BOTH, "g:g", "$r = shr($a, $count)").imm(SIGNED),
        scalar(SShr, BOTH, "g:gg", "sarx $r, $a, $b").hosts(),
        scalar(SShr, BOTH, "g:g", "$r = sar($a, $count)").imm(SIGNED),
        scalar(UMulHigh, BOTH, "g:gg", "mov {e,r}ax, $a; mul $b; mov $r, {e,r}dx"),
        scalar(SMulHigh, BOTH, "g:gg", "mov {e,r}ax, $a; imul $b; mov $r, {e,r}dx"),
        scalar(UDiv, BOTH, "g:gg", "mov {e,r}ax, $a; mov edx, 0; test $b, $b; je #done; div $b; done: mov $r, {e,r}ax"),
        scalar(URem, BOTH, "g:gg", "mov {e,r}ax, $a; mov edx, 0; test $b, $b; je #done; div $b; done: mov $r, {e,r}dx"),
        scalar(SDiv, BOTH, "g:gg", "mov {e,r}ax, $a; mov edx, 0; test $b, $b; je #done; neg {e,r}ax; cmp $b, -1;
            je #done; neg {e,r}ax; {cdq,cqo}; idiv $b; done: mov $r, {e,r}ax"),
        scalar(SRem, BOTH, "g:gg", "mov {e,r}ax, $a; mov edx, 0; test $b, $b; je #done; neg {e,r}ax; cmp $b, -1;
            je #done; neg {e,r}ax; {cdq,cqo}; idiv $b; done: mov $r, {e,r}dx"),
        scalar(BitCount, BOTH, "g:g", "popcnt $r, $a"),
        scalar(LeadingZeros, BOTH, "g:g", "lzcnt $r, $a"),
        scalar(ClearLowest, BOTH, "g:g", "blsr $r, $a").hosts(),
        scalar(TrailingZeros, BOTH, "g:g", "tzcnt $r, $a"),
        scalar(SignExtend, &[B64], "g:g", "movsxd $r, $a.32"),
        scalar(Copy, BOTH, "g:g", "mov $r, $a"),
        form(Opcode::Compare, BOTH, ":gg", "cmp $a, $b"),
        form(Opcode::Compare, BOTH, ":g", "cmp $a, 0 | test $a, $a"),
        form(Opcode::Compare, BOTH, ":g", "cmp $a, $i").imm(1..=i32::MAX.into()),
        form(Opcode::Compare, BOTH, ":g", "cmp $a, $i").imm(i32::MIN.into()..=-1),
        form(Opcode::Call, &[Type::Void], ":", "call #callee"),
        form(Opcode::CallIndirect, &[B64], ":g", "call $a"),
        form(Opcode::FunctionAddress, &[B64], "g:", "lea $r, [#callee]"),
        form(Opcode::Tables, &[B64], "g:", "lea $r, [$tables]"),
        form(Opcode::Poll, &[B32], ":g", "cmp m32[$a.64+0], 0; jne #exit"),
    ]
}

fn conditional() -> Vec<Form> {
    let forms = |condition| {
        [
            form(Opcode::SetIf(condition), &[B32], "g:", "set$cc al; movzx $r, al"),
            form(Opcode::MoveIf(condition), BOTH, "g:gg", "$r = cmov$cc($b, $a) | $r = cmov$ncc($a, $b)").hosts(),
        ]
    };
    (0..16).map(Condition).flat_map(forms).collect()
}

#[rustfmt::skip]
fn lanewise() -> Vec<Form> {
    use Vector::*;
    let binary = |op, sizes, text| form(Opcode::Vector(op), sizes, "v:vv", text);
    let unary = |op, sizes, text| form(Opcode::Vector(op), sizes, "v:v", text);
    vec![
        binary(Add, BOTH, "vpadd{d,q} $r, $a, $b").commutes(),
        binary(Sub, BOTH, "vpsub{d,q} $r, $a, $b"),
        binary(And, BOTH, "vpand<,d> $r, $a, $b").commutes(),
        binary(AndNot, BOTH, "vpandn<,d> $r, $a, $b"),
        binary(Or, BOTH, "vpor<,d> $r, $a, $b").commutes(),
        binary(Xor, BOTH, "vpxor<,d> $r, $a, $b").commutes(),
        binary(Mul, &[B32], "vpmulld $r, $a, $b").commutes(),
        binary(UMulEven, &[B64], "vpmuludq $r, $a, $b").commutes(),
        binary(DotHalves, &[B32], "vpmaddwd $r, $a, $b"),
        binary(SMulEven, &[B64], "vpmuldq $r, $a, $b").commutes(),
        binary(UMin, &[B32], "vpminud $r, $a, $b").commutes(),
        binary(UMax, &[B32], "vpmaxud $r, $a, $b").commutes(),
        binary(SMin, &[B32], "vpminsd $r, $a, $b").commutes(),
        binary(SMax, &[B32], "vpmaxsd $r, $a, $b").commutes(),
        binary(Shl, BOTH, "vpsllv{d,q} $r, $a, $b"),
        binary(UShr, BOTH, "vpsrlv{d,q} $r, $a, $b"),
        binary(SShr, &[B32], "vpsravd $r, $a, $b"),
        unary(Shl, BOTH, "vpsll{d,q} $r, $a, $i").imm(0..=63),
        unary(UShr, BOTH, "vpsrl{d,q} $r, $a, $i").imm(0..=63),
        unary(Rotate, &[B32], "vprold $r, $a, $i").imm(1..=31).avx512(),
        unary(Shl, &[B16], "vpsllw $r, $a, $i").imm(0..=15),
        unary(UShr, &[B16], "vpsrlw $r, $a, $i").imm(0..=15),
        unary(SShr, &[B16], "vpsraw $r, $a, $i").imm(0..=15),
        unary(SShr, &[B32], "vpsrad $r, $a, $i").imm(0..=31),
        binary(FAdd, BOTH, "vaddp{s,d} $r, $a, $b").commutes(),
        binary(FSub, BOTH, "vsubp{s,d} $r, $a, $b"),
        binary(FMul, BOTH, "vmulp{s,d} $r, $a, $b").commutes(),
        binary(FDiv, BOTH, "vdivp{s,d} $r, $a, $b"),
        binary(FMin, BOTH, "vminp{s,d} $r, $a, $b"),
        binary(FMax, BOTH, "vmaxp{s,d} $r, $a, $b"),
        binary(QuadShuffle, &[B32], "vshufps $r, $a, $b, $i").imm(BYTE),
        binary(Permute, &[B32], "vpermd $r, $a, $b"),
        binary(PermuteBytes, &[B32], "vpshufb $r, $a, $b").avx2(),
        binary(Concatenate, &[B32], "vinserti<128,64x4> $r, $a, $b/2, 1"),
        unary(Sqrt, BOTH, "vsqrtp{s,d} $r, $a"),
        unary(InverseSqrtEstimate, &[B32], "vrsqrt<,14>ps $r, $a"),
        unary(Round, BOTH, "v<round,rndscale>p{s,d} $r, $a, $i").imm(0..=15),
        unary(SToF, BOTH, "vcvtdq2p{s,d} $r, $a{,/2}"),
        unary(UToF, BOTH, "vcvtudq2p{s,d} $r, $a{,/2}").avx512(),
        unary(FToS, BOTH, "vcvttp{s,d}2dq $r{,/2}, $a"),
        unary(FToU, BOTH, "vcvttp{s,d}2udq $r{,/2}, $a").avx512(),
        unary(FToF, &[B32], "vcvtpd2ps $r/2, $a"),
        unary(FToF, &[B64], "vcvtps2pd $r, $a/2"),
        unary(FromHalves, &[B32], "vcvtph2ps $r, $a/2"),
        unary(ToHalves, &[B16], "vcvtps2ph $r/2, $a, $i").imm(0..=3),
        unary(ZeroExtend, BOTH, "vpmovzx{wd,dq} $r, $a/2"),
        unary(SignExtend, BOTH, "vpmovsx{wd,dq} $r, $a/2"),
        unary(Truncate, &[B8], "vpmovdb $r/4, $a").avx512(),
        unary(Truncate, &[B16], "vpmovdw $r/2, $a").avx512(),
        unary(HighHalf, &[B32], "vextracti<128,64x4> $r/2, $a, 1"),
        form(Opcode::Splat, BOTH, "v:g", "vpbroadcast{d,q} $r, $a").avx512(),
        form(Opcode::Splat, BOTH, "v:g", "vpbroadcast{d,q} $r, $a | $r = vpbroadcast{d,q}(vmov{d,q}($a))").avx2(),
        form(Opcode::FirstLane, BOTH, "g:v", "vmov{d,q} $r, $a.128"),
    ]
}

#[rustfmt::skip]
pub(super) fn fused() -> [Form; 4] {
    // The digits say which operands are multiplied, and then which is added.
    macro_rules! fused {
        ($negate_product:literal, $negate_addend:literal, $name:literal) => {{
            let text = concat!(
                "$r = ", $name, "132p{s,d}($a, $c, $b) | $r = ", $name, "213p{s,d}($a, $b, $c) | ",
                "$r = ", $name, "231p{s,d}($c, $a, $b)"
            );
            let opcode = Opcode::Fused { negate_product: $negate_product, negate_addend: $negate_addend };
            form(opcode, BOTH, "v:vvv", text).commutes()
        }};
    }
    [
        fused!(false, false, "vfmadd"),
        fused!(false, true, "vfmsub"),
        fused!(true, false, "vfnmadd"),
        fused!(true, true, "vfnmsub"),
    ]
}

#[rustfmt::skip]
fn masks() -> Vec<Form> {
    let mask = |op, signature, text| form(Opcode::Mask(op), &[Type::Bool], signature, text).avx512();
    let compare = |comparison, text| form(Opcode::CompareLanes(comparison), BOTH, "k:vv", text);
    vec![
        mask(Mask::And, "k:kk", "kandw $r, $a, $b"),
        mask(Mask::AndNot, "k:kk", "kandnw $r, $a, $b"),
        mask(Mask::Or, "k:kk", "korw $r, $a, $b"),
        mask(Mask::Xor, "k:kk", "kxorw $r, $a, $b"),
        mask(Mask::Concatenate, "k:kk", "kunpckbw $r, $b, $a"),
        mask(Mask::Not, "k:k", "knotw $r, $a"),
        mask(Mask::HighHalf, "k:k", "kshiftrw $r, $a, 8"),
        mask(Mask::FromBits, "k:g", "kmovw $r, $a.32"),
        compare(Comparison::Equal, "vpcmpeq{d,q} $r, $a, $b").commutes(),
        compare(Comparison::Greater, "vpcmpgt{d,q} $r, $a, $b"),
        // Predicate 6 is "not less or equal".
        compare(Comparison::Above, "vpcmpu{d,q} $r, $a, $b, 6").avx512(),
        compare(Comparison::Float, "vcmpp{s,d} $r, $a, $b, $i").imm(0..=31),
        form(Opcode::Blend, BOTH, "v:vvk", "vblendvps $r, $a, $b, $c").avx2(),
        form(Opcode::Blend, BOTH, "v:vvk", "vpblendm{d,q} $r@$c, $a, $b").avx512(),
        form(Opcode::TestAny, &[B32], ":kk", "<vtestps,kortestw> $a, $b"),
        form(Opcode::TestAll, &[B32], ":kk", "<vtestps,kortestw> $a, $b"),
        form(Opcode::MaskBits, &[B32], "g:k", "<vmovmskps,kmovw> $r, $a"),
    ]
}

/// Above the three saved registers and the return address lie the size, the offset and the buffer's address.
macro_rules! window_out_of_range {
    ($before_word:expr, $before_byte:expr) => {
        concat!(
            "cold: push $a; push $b; push $c; mov eax, $i; lea rdx, [rbx+$d]; call #copy; mov $r, rdx; jmp #resume;
            copy: push rcx; push rsi; push rdi; mov rsi, m64[rsp+48];
            mov ecx, eax; or ecx, m32[rsp+32]; or ecx, m32[rsp+40]; test cl, 3; jne #bytes; words: ",
            $before_word,
            "lea eax, [rax+-4]; mov ecx, m32[rsp+40]; lea ecx, [rcx+rax*1+0]; mov edi, 0; cmp ecx, m32[rsp+32];
            jae #zero_word; mov edi, m32[rsi+rcx*1+0]; zero_word: mov m32[rdx+rax*1+0], edi;
            words_stepped: test eax, eax; jne #words; pop rdi; pop rsi; pop rcx; ret 24; bytes: ",
            $before_byte,
            "lea eax, [rax+-1]; mov ecx, m32[rsp+40]; lea ecx, [rcx+rax*1+0]; mov edi, 0; cmp ecx, m32[rsp+32];
            jae #zero_byte; movzx edi, m8[rsi+rcx*1+0]; zero_byte: mov m8[rdx+rax*1+0], dil;
            bytes_stepped: test eax, eax; jne #bytes; pop rdi; pop rsi; pop rcx; ret 24"
        )
    };
}

/// A host takes a whole vector at a time, where that is wholly inside the buffer or wholly past it.
#[rustfmt::skip]
macro_rules! whole_vector {
    ($loop:literal) => {
        concat!(
            "cmp eax, <32,64>; jb #", $loop, "_part; mov ecx, m32[rsp+40]; lea ecx, [rcx+rax*1+-<32,64>]; mov edi, ecx;
            add edi, <32,64>; jb #", $loop, "_part; cmp edi, m32[rsp+32]; ja #", $loop, "_past;
            vmovups <ymm15,zmm31>, m<256,512>[rsi+rcx*1+0]; ", $loop, "_store: lea eax, [rax+-<32,64>];
            vmovups m<256,512>[rdx+rax*1+0], <ymm15,zmm31>; jmp #", $loop, "_stepped; ",
            $loop, "_past: vpxor<,d> <ymm15,zmm31>, <ymm15,zmm31>, <ymm15,zmm31>;
            cmp ecx, m32[rsp+32]; jae #", $loop, "_store; ", $loop, "_part: "
        )
    };
}

#[rustfmt::skip]
fn scalar_memory() -> Vec<Form> {
    use Opcode::*;
    let in_range = "lea rax, [$b+$i]; cmp rax, $c; ja #cold; lea $r, [$a+$b*1+0]; resume:";
    let window = || form(Window, &[B64], "g:ggg", in_range).imm(1..=1 << 20);
    vec![
        form(Load, &[B8], "g:+m", "movzx $r, $m.8"),
        form(Load, &[B16], "g:+m", "movzx $r, $m.16"),
        form(Load, BOTH, "g:+m", "mov $r, $m.{32,64}"),
        form(Store, &[B8], ":g+m", "mov $m.8, $a.8"),
        form(Store, &[B16], ":g+m", "mov $m.16, $a.16"),
        form(Store, BOTH, ":g+m", "mov $m.{32,64}, $a"),
        form(Prefetch, &[B8], ":+m", "prefetcht0 $m.8").hosts(),
        form(LockedAdd, BOTH, "g:g+m", "mov {e,r}ax, $a; lock xadd $m.{32,64}, {e,r}ax; mov $r, {e,r}ax"),
        form(LockedExchange, BOTH, "g:g+m", "mov {e,r}ax, $a; xchg $m.{32,64}, {e,r}ax; mov $r, {e,r}ax"),
        form(LockedCompareExchange, BOTH, "g:gg+m", "mov {e,r}ax, $b; lock cmpxchg $m.{32,64}, $a; mov $r, {e,r}ax"),
        window().hosts().cold(window_out_of_range!(whole_vector!("words"), whole_vector!("bytes"))),
        window().imci().cold(window_out_of_range!("", "")),
    ]
}

#[rustfmt::skip]
fn memory() -> Vec<Form> {
    use Opcode::*;
    const STEPS: RangeInclusive<i64> = -(1 << 20)..=1 << 20;
    vec![
        form(LoadSplat, BOTH, "v:+m", "vpbroadcast{d,q} $r, $m.{32,64}"),
        form(LoadSplat, &[B16], "v:+m", "vpbroadcastw $r, $m.16"),
        form(SplatLane, &[B32], "v:V", "vpbroadcastd $r, $o0").imm(0..=7),
        form(LoadHalves, &[B16], "v:+m", "vcvtph2ps $r, $m/2"),
        form(LoadRun, &[B8], "v:+m", "vpmovzxbd $r, $m/4"),
        form(LoadRun, &[B16], "v:+m", "vpmovzxwd $r, $m/2"),
        form(LoadRun, BOTH, "v:+m", "vmovups $r, $m"),
        form(StoreRun, &[B8], ":v+m", "<vmovq,vmovups> $m/4, $a.128"),
        form(StoreRun, &[B16], ":v+m", "vmovups $m/2, $a/2"),
        form(StoreRun, BOTH, ":v+m", "vmovups $m, $a"),
        form(StoreRun, &[B32], ":vk+m", "vmaskmovps $m, $b, $a").avx2(),
        form(StoreRun, &[B32], ":vk+m", "vmovups $m@$b, $a").avx512(),
        form(Gather, &[B32], "v:vk+b", "vpxor $r.128, $r.128, $r.128; vmovups ymm15, $b;
            vpgatherdd $r, $e, ymm15").avx2(),
        form(Gather, &[B32], "v:vk+b", "vpxord $r.128, $r.128, $r.128; kmovw k7, $b;
            vpgatherdd $r@k7, $e").avx512(),
        form(Scatter, &[B32], ":vvk+b", "kmovw k7, $c; vpscatterdd $e@k7, $a").avx512(),
        form(LoadQuads, &[B32], "v:+m", "vmovups $r.128, $q0; vinsertf128 $r, $r, $q1, 1").imm(STEPS).avx2(),
        form(LoadQuads, &[B32], "v:+m", "vmovups $r.128, $q0; vinsertf32x4 $r, $r, $q1, 1;
            vinsertf32x4 $r, $r, $q2, 2; vinsertf32x4 $r, $r, $q3, 3").imm(STEPS).avx512(),
        form(StoreQuads, &[B32], ":v+m", "vmovups $q0, $a.128; vextractf128 $q1, $a, 1").imm(STEPS).avx2(),
        form(StoreQuads, &[B32], ":v+m", "vmovups $q0, $a.128; vextractf32x4 $q1, $a, 1;
            vextractf32x4 $q2, $a, 2; vextractf32x4 $q3, $a, 3").imm(STEPS).avx512(),
        form(GatherQuads, &[B32], "v:V+b", "mov eax, $o0; vmovups $r.128, m128[$base+rax*1+$d];
            mov eax, $o1; vinsertf128 $r, $r, m128[$base+rax*1+$d], 1").imm(0..=3).avx2(),
        form(GatherQuads, &[B32], "v:V+b", "mov eax, $o0; vmovups $r.128, m128[$base+rax*1+$d];
            mov eax, $o1; vinsertf32x4 $r, $r, m128[$base+rax*1+$d], 1;
            mov eax, $o2; vinsertf32x4 $r, $r, m128[$base+rax*1+$d], 2;
            mov eax, $o3; vinsertf32x4 $r, $r, m128[$base+rax*1+$d], 3").imm(0..=3).avx512(),
    ]
}

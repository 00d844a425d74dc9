//! Opcodes and the functions of `math`, with their numbers.

macro_rules! numbered {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $number:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($variant,)+
        }

        impl $name {
            pub(crate) fn from_number(number: u32) -> Option<$name> {
                match number {
                    $($number => Some($name::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

numbered! {
    /// The opcodes that compute kernels use.
    Opcode {
        Mov = 1, Sel = 2, Not = 4, And = 5, Or = 6, Xor = 7, Shr = 8, Shl = 9, Asr = 12, Ror = 14, Rol = 15,
        Cmp = 16, Cmpn = 17, Csel = 18, Bfrev = 23, Bfe = 24, Bfi1 = 25, Bfi2 = 26,
        Jmpi = 32, If = 34, Else = 36, Endif = 37, While = 39, Break = 40, Cont = 41, Halt = 42,
        Calla = 43, Call = 44, Ret = 45, Goto = 46, Join = 47,
        Wait = 48, Send = 49, Sends = 51, Math = 56,
        Add = 64, Mul = 65, Avg = 66, Frc = 67, Rndu = 68, Rndd = 69, Rnde = 70, Rndz = 71, Mac = 72, Mach = 73,
        Lzd = 74, Fbh = 75, Fbl = 76, Cbit = 77, Addc = 78, Subb = 79, Mad = 91, Lrp = 92, Madm = 93, Nop = 126,
    }
}

numbered! {
    /// What a `math` instruction computes.
    Function {
        Inverse = 1, Log = 2, Exp = 3, Sqrt = 4, InverseSqrt = 5, Sin = 6, Cos = 7, Divide = 9, Power = 10,
        QuotientAndRemainder = 11, Quotient = 12, Remainder = 13, MacroDivide = 14, MacroSqrt = 15,
    }
}

impl Opcode {
    pub(crate) fn is_branch(self) -> bool {
        use Opcode::*;
        matches!(self, Jmpi | If | Else | Endif | While | Break | Cont | Halt | Calla | Call | Ret | Goto | Join)
    }

    pub(crate) fn has_three_sources(self) -> bool {
        use Opcode::*;
        matches!(self, Csel | Bfe | Bfi2 | Mad | Lrp | Madm)
    }

    pub(crate) fn has_one_source(self) -> bool {
        use Opcode::*;
        matches!(self, Mov | Not | Bfrev | Frc | Rndu | Rndd | Rnde | Rndz | Lzd | Fbh | Fbl | Cbit | Wait)
    }

    /// Those for which a negated source is a complemented one.
    pub(crate) fn is_logic(self) -> bool {
        matches!(self, Opcode::Not | Opcode::And | Opcode::Or | Opcode::Xor)
    }

    pub(crate) fn takes_floats(self) -> bool {
        use Opcode::*;
        !self.takes_integers() || matches!(self, Mov | Sel | Cmp | Cmpn | Csel | Math | Add | Mul | Mac | Mad)
    }

    pub(crate) fn takes_integers(self) -> bool {
        use Opcode::*;
        !matches!(self, Frc | Rndu | Rndd | Rnde | Rndz | Lrp | Madm)
    }
}

impl Function {
    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Function::QuotientAndRemainder | Function::Quotient | Function::Remainder)
    }

    /// Those that begin an IEEE division or square root.
    pub(crate) fn is_macro(self) -> bool {
        matches!(self, Function::MacroDivide | Function::MacroSqrt)
    }

    pub(crate) fn has_two_sources(self) -> bool {
        self.is_integer() || matches!(self, Function::Divide | Function::Power | Function::MacroDivide)
    }
}

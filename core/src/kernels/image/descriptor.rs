//! What descriptor sets, views and samplers keep in device memory.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::abi::{BUFFERS_PER_IMAGE, BufferDescriptor};
use crate::format::{Aspect, Format};
use crate::ir::{Builder, Value};

pub const MAX_LEVELS: usize = 15;
/// Of every multisampled image. A layer is this many slices, one for each sample.
pub const SAMPLES: u32 = 4;
/// The weights of texels, and of levels, are multiples of two to the minus this.
pub const SUBTEXEL_BITS: u32 = 8;
pub const MAX_ANISOTROPY: f32 = 16.0;
pub const MAX_LOD_BIAS: f32 = 16.0;

/// Any image, texel buffer or sampler as a set holds it. It reads as four buffers, and all zeroes is safe to use.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ImageDescriptor {
    /// The whole plane of the image, or the range of a texel buffer.
    pub texels: BufferDescriptor,
    /// A [`ViewInfo`].
    pub view: BufferDescriptor,
    /// A [`SamplerInfo`].
    pub sampler: BufferDescriptor,
    /// For the host alone.
    pub states: States,
    /// Zero, which makes the last of the four an empty buffer.
    pub nothing: u64,
}

const _: () = assert!(size_of::<ImageDescriptor>() == BUFFERS_PER_IMAGE as usize * size_of::<BufferDescriptor>());

/// What code can be specialised on. Zero is a state that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct States {
    pub view: ViewState,
    pub sampler: SamplerState,
}

impl States {
    /// What is known of both.
    #[must_use]
    pub fn shared(self, other: Self) -> Self {
        Self {
            view: if self.view == other.view { self.view } else { ViewState::default() },
            sampler: if self.sampler == other.sampler { self.sampler } else { SamplerState::default() },
        }
    }
}

/// Some bits of a word.
#[derive(Clone, Copy)]
pub(super) struct Bits {
    shift: u32,
    width: u32,
}

impl Bits {
    const fn new(shift: u32, width: u32) -> Self {
        Self { shift, width }
    }

    /// The field of this width that lies `count` further up.
    pub const fn nth(self, count: usize) -> Self {
        Self::new(self.shift + count as u32 * self.width, self.width)
    }

    pub const fn holding(self, number: u32) -> u32 {
        number << self.shift
    }

    const fn mask(self) -> u32 {
        (1 << self.width) - 1
    }

    pub fn of(self, b: &Builder, word: Value) -> Value {
        b.and(b.ushr(word, self.shift), self.mask())
    }

    pub fn is_set(self, b: &Builder, word: Value) -> Value {
        b.ne(b.and(word, self.holding(self.mask())), 0)
    }
}

/// Where a view's channel comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swizzle {
    Red,
    Green,
    Blue,
    Alpha,
    Zero,
    One,
}

/// A view's format, swizzle and layout, and whether it has several levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct ViewState(u32);

impl ViewState {
    pub const IDENTITY: [Swizzle; 4] = [Swizzle::Red, Swizzle::Green, Swizzle::Blue, Swizzle::Alpha];

    /// The format's place among all, from one. The other fields are in the first word of the description too.
    const FORMAT: Bits = Bits::new(0, 16);
    pub(super) const SWIZZLE: Bits = Bits::new(16, 3);
    pub(super) const HAS_LEVELS: Bits = Bits::new(28, 1);
    pub(super) const IS_BLOCKED: Bits = Bits::new(29, 1);
    /// These four take the place of the format there.
    pub(super) const BYTES: Bits = Bits::new(0, 5);
    pub(super) const NUMERIC: Bits = Bits::new(5, 4);
    pub(super) const COMPRESSION: Bits = Bits::new(9, 4);
    pub(super) const IS_DEPTH: Bits = Bits::new(13, 1);
    /// Set only by a filter: that channels are decoded at the bottom of a word, wherever they lie.
    pub(super) const SHIFTS_DOWN: Bits = Bits::new(14, 1);
    /// The second word has each channel's shift, and the third its bits.
    pub(super) const CHANNEL: Bits = Bits::new(0, 8);

    pub fn new(format: &Format, swizzle: [Swizzle; 4], levels: u32) -> Self {
        let place = Format::all().position(|other| other.number == format.number).map_or(0, |place| place as u32 + 1);
        let swizzle: u32 = (0..4).map(|channel| Self::SWIZZLE.nth(channel).holding(swizzle[channel] as u32)).sum();
        Self(Self::FORMAT.holding(place) | swizzle | Self::HAS_LEVELS.holding((levels > 1).into()))
    }

    #[must_use]
    pub const fn with_blocks(self, is_blocked: bool) -> Self {
        Self(self.0 | Self::IS_BLOCKED.holding(is_blocked as u32))
    }

    /// `None` if the state is not known.
    pub fn description(self) -> Option<[u32; 3]> {
        let format = Format::all().nth((self.0 & Self::FORMAT.mask()).checked_sub(1)? as usize)?;
        let kind = Self::BYTES.holding(format.bytes.into())
            | Self::NUMERIC.holding(format.numeric as u32)
            | Self::COMPRESSION.holding(format.compression.map_or(0, |compression| compression as u32))
            | Self::IS_DEPTH.holding((format.aspect == Aspect::Depth).into());
        let [shifts, bits] = [format.fields.map(|field| field.shift), format.fields.map(|field| field.bits)];
        Some([self.0 & !Self::FORMAT.mask() | kind, u32::from_le_bytes(shifts), u32::from_le_bytes(bits)])
    }
}

/// Each level is laid out as a [`crate::format::Surface`].
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ViewInfo {
    /// Of its [`ViewState`].
    pub description: [u32; 3],
    /// Of the first level, in texels. Unless the view is 3D the last counts layers, of which a cube has six.
    pub size: [u32; 3],
    pub levels: u32,
    /// Where in the texels each level's first layer starts. The last is spare, so that four bits index them.
    pub level_starts: [u32; MAX_LEVELS + 1],
}

/// The numbers are Vulkan's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressMode {
    Repeat,
    MirroredRepeat,
    ClampToEdge,
    ClampToBorder,
    MirrorClampToEdge,
}

/// All of a sampler but its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct SamplerState(u32);

impl SamplerState {
    const IS_KNOWN: Bits = Bits::new(0, 1);
    pub(super) const MAGNIFIES_LINEARLY: Bits = Bits::new(1, 1);
    pub(super) const MINIFIES_LINEARLY: Bits = Bits::new(2, 1);
    pub(super) const BLENDS_LEVELS: Bits = Bits::new(3, 1);
    pub(super) const IS_ANISOTROPIC: Bits = Bits::new(4, 1);
    pub(super) const COUNTS_TEXELS: Bits = Bits::new(5, 1);
    pub(super) const HAS_OPAQUE_BORDER: Bits = Bits::new(6, 1);
    pub(super) const HAS_WHITE_BORDER: Bits = Bits::new(7, 1);
    /// Whether a reference that is less, equal or greater passes.
    pub(super) const PASSES: Bits = Bits::new(8, 1);
    pub(super) const ADDRESS_MODE: Bits = Bits::new(11, 3);
    pub(super) const HAS_CUSTOM_BORDER: Bits = Bits::new(20, 1);
    /// Whether a filter takes the least or the greatest of the texels that have any weight, and which.
    pub(super) const TAKES_EXTREME: Bits = Bits::new(21, 1);
    pub(super) const TAKES_GREATEST: Bits = Bits::new(22, 1);

    /// One that takes the nearest texel of the nearest level, at normalised coordinates, and has a transparent border.
    pub fn new(modes: [AddressMode; 3]) -> Self {
        let modes: u32 = (0..3).map(|axis| Self::ADDRESS_MODE.nth(axis).holding(modes[axis] as u32)).sum();
        Self(Self::IS_KNOWN.holding(1) | modes)
    }

    const fn with(self, bit: Bits, is_set: bool) -> Self {
        Self(self.0 | bit.holding(is_set as u32))
    }

    #[must_use]
    pub const fn with_linear(self, magnifying: bool, minifying: bool, between_levels: bool) -> Self {
        let filters = self.with(Self::MAGNIFIES_LINEARLY, magnifying).with(Self::MINIFIES_LINEARLY, minifying);
        filters.with(Self::BLENDS_LEVELS, between_levels)
    }

    #[must_use]
    pub const fn with_anisotropy(self, is_on: bool) -> Self {
        self.with(Self::IS_ANISOTROPIC, is_on)
    }

    #[must_use]
    pub const fn with_unnormalised_coordinates(self, is_on: bool) -> Self {
        self.with(Self::COUNTS_TEXELS, is_on)
    }

    #[must_use]
    pub const fn with_border(self, is_opaque: bool, is_white: bool) -> Self {
        self.with(Self::HAS_OPAQUE_BORDER, is_opaque).with(Self::HAS_WHITE_BORDER, is_white)
    }

    #[must_use]
    pub const fn with_custom_border(self, is_on: bool) -> Self {
        self.with(Self::HAS_CUSTOM_BORDER, is_on)
    }

    #[must_use]
    pub const fn with_extreme(self, least: bool, greatest: bool) -> Self {
        self.with(Self::TAKES_EXTREME, least || greatest).with(Self::TAKES_GREATEST, greatest)
    }

    /// `operation` is a `VkCompareOp`, whose bits are those of `PASSES`.
    #[must_use]
    pub const fn with_comparison(self, operation: u32) -> Self {
        Self(self.0 | Self::PASSES.holding(operation & 7))
    }

    pub(super) fn known(self) -> Option<u32> {
        (self.0 != 0).then_some(self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SamplerInfo {
    pub state: SamplerState,
    /// At most [`MAX_LOD_BIAS`] either way.
    pub lod_bias: f32,
    pub min_lod: f32,
    pub max_lod: f32,
    pub max_anisotropy: f32,
    /// Floats or integers, if the border is a custom one.
    pub border: [u32; 4],
}

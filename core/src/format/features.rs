//! What can be done with each format. Devices differ only in storage of 64-bit texels.

use super::{Aspect, Format, Numeric, table};

bitflags::bitflags! {
    /// The bits are those of `VkFormatFeatureFlags2`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Features: u64 {
        const SAMPLED = 1;
        const STORAGE = 1 << 1;
        const STORAGE_ATOMIC = 1 << 2;
        const UNIFORM_TEXELS = 1 << 3;
        const STORAGE_TEXELS = 1 << 4;
        const STORAGE_TEXELS_ATOMIC = 1 << 5;
        const VERTICES = 1 << 6;
        const COLOUR_ATTACHMENT = 1 << 7;
        const BLEND = 1 << 8;
        const DEPTH_STENCIL_ATTACHMENT = 1 << 9;
        const BLIT_SOURCE = 1 << 10;
        const BLIT_DESTINATION = 1 << 11;
        const LINEAR_FILTER = 1 << 12;
        const TRANSFER_SOURCE = 1 << 14;
        const TRANSFER_DESTINATION = 1 << 15;
        const EXTREME_FILTER = 1 << 16;
        const READ_WITHOUT_FORMAT = 1 << 31;
        const WRITE_WITHOUT_FORMAT = 1 << 32;
        const DEPTH_COMPARISON = 1 << 33;
    }
}

impl Features {
    const WITHOUT_FORMAT: Self = Self::READ_WITHOUT_FORMAT.union(Self::WRITE_WITHOUT_FORMAT);

    /// Of images of a `VkFormat`.
    pub fn of_images(number: u32) -> Self {
        Format::planes(number).map(|plane| plane.image_features()).collect()
    }

    /// The same, and those of every format that a view of such an image may have.
    pub fn of_views(number: u32, has_block_views: bool) -> Self {
        let Some(own) = Format::of(number).filter(|own| own.aspect == Aspect::Colour) else {
            return Self::of_images(number);
        };
        let is_compatible = |other: &Format| {
            let is_packed_alike =
                other.compression == own.compression || (has_block_views && other.compression.is_none());
            other.aspect == Aspect::Colour && other.bytes == own.bytes && is_packed_alike
        };
        Format::all().filter(is_compatible).map(|other| other.image_features()).collect()
    }

    /// What is left of a `VkFormat`'s features on a device whose shaders have no 64-bit texels.
    #[must_use]
    pub fn without_wide_storage(self, number: u32) -> Self {
        let others = Self::TRANSFER_SOURCE | Self::TRANSFER_DESTINATION | Self::VERTICES;
        if is_wide_integer(number) { self & others } else { self }
    }

    pub fn of_buffers(number: u32) -> Self {
        if table::WIDE.contains(&number) {
            let storage = Self::STORAGE_TEXELS | Self::STORAGE_TEXELS_ATOMIC | Self::WITHOUT_FORMAT;
            return Self::VERTICES | if is_wide_integer(number) { storage } else { Self::empty() };
        }
        let Some(format) =
            Format::of(number).filter(|format| format.is_plain_colour() && format.numeric != Numeric::Srgb)
        else {
            return Self::empty();
        };
        let mut features = Self::UNIFORM_TEXELS;
        // The conformance suite reads three words from storage and writes back one, expecting all three.
        features.set(Self::STORAGE_TEXELS | Self::WITHOUT_FORMAT, format.is_storable() && format.bytes != 12);
        features.set(Self::STORAGE_TEXELS_ATOMIC, format.has_atomics());
        features.set(Self::VERTICES, format.numeric != Numeric::SharedExponent);
        features
    }
}

/// `R64_UINT` or `R64_SINT`, whose two words the front end joins.
fn is_wide_integer(number: u32) -> bool {
    (table::WIDE.start..table::WIDE.start + 2).contains(&number)
}

impl Format {
    fn is_plain_colour(&self) -> bool {
        self.aspect == Aspect::Colour && self.compression.is_none()
    }

    /// The conformance suite cannot be passed with storage in 10-bit signed integers: it clamps before it subtracts.
    fn is_storable(&self) -> bool {
        self.is_plain_colour() && (self.numeric, self.fields[0].bits) != (Numeric::SInt, 10)
    }

    fn is_scaled(&self) -> bool {
        matches!(self.numeric, Numeric::UScaled | Numeric::SScaled)
    }

    fn has_atomics(&self) -> bool {
        self.is_plain_colour() && self.bytes == 4 && self.fields[0].bits == 32
    }

    fn image_features(&self) -> Features {
        use Features as F;
        let is_attachment =
            self.is_plain_colour() && self.bytes.is_power_of_two() && self.numeric != Numeric::SharedExponent;
        let optional = [
            (F::LINEAR_FILTER | F::EXTREME_FILTER, !self.is_integer()),
            (F::BLIT_DESTINATION, self.compression.is_none()),
            (F::STORAGE | F::WITHOUT_FORMAT, self.is_storable()),
            (F::STORAGE_ATOMIC, self.has_atomics()),
            (F::COLOUR_ATTACHMENT, is_attachment),
            (F::BLEND, is_attachment && !self.is_integer()),
            (F::DEPTH_STENCIL_ATTACHMENT, self.aspect != Aspect::Colour),
            (F::DEPTH_COMPARISON, self.aspect == Aspect::Depth),
        ];
        // Programs disagree on whether these are cleared and blitted as integers, so they are for buffers only.
        if self.is_scaled() {
            return F::empty();
        }
        if table::WIDE.contains(&self.number) {
            let storage = F::STORAGE | F::STORAGE_ATOMIC | F::WITHOUT_FORMAT;
            let storage = if is_wide_integer(self.number) { storage } else { F::empty() };
            return F::TRANSFER_SOURCE | F::TRANSFER_DESTINATION | storage;
        }
        let always = F::SAMPLED | F::BLIT_SOURCE | F::TRANSFER_SOURCE | F::TRANSFER_DESTINATION;
        optional.into_iter().filter_map(|(features, has)| has.then_some(features)).fold(always, F::union)
    }
}

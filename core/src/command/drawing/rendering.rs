//! The attachments of one subpass, or of one instance of dynamic rendering.

use crate::abi::draw::{DEPTH_TARGET, MAX_TARGET_SIZE, Rectangle, STENCIL_TARGET, TARGETS, Target, Targets};
use crate::command::images::{self, Box3, Recorder, Rows, copy_rows};
use crate::format::{Aspect, Format, Surface};

pub const fn aspect_of(target: usize) -> Aspect {
    match target {
        DEPTH_TARGET => Aspect::Depth,
        STENCIL_TARGET => Aspect::Stencil,
        _ => Aspect::Colour,
    }
}

/// What pipelines and secondary command buffers know of their attachments.
#[derive(Clone, Copy, Default)]
pub struct Formats {
    pub planes: [Option<Format>; TARGETS],
    pub views: u32,
}

impl Formats {
    /// From the `VkFormat` of each target.
    pub fn new(numbers: impl IntoIterator<Item = (usize, u32)>, views: u32) -> Self {
        let mut planes = [None; TARGETS];
        numbers.into_iter().for_each(|(target, number)| planes[target] = Self::plane(number, aspect_of(target)));
        Self { planes, views }
    }

    pub fn plane(number: u32, aspect: Aspect) -> Option<Format> {
        Format::planes(number).find(|plane| plane.aspect == aspect && plane.compression.is_none())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Region {
    pub rectangle: Rectangle,
    pub first_layer: u32,
    pub layers: u32,
    /// If any are set, they stand for the layers.
    pub views: u32,
}

impl Region {
    fn boxes(self) -> impl Iterator<Item = Box3> {
        let Rectangle { start: [x, y], end } = self.rectangle;
        let views = (0..u32::BITS).filter(move |view| self.views >> view & 1 != 0).map(|view| (view, 1));
        views.chain((self.views == 0).then_some((self.first_layer, self.layers))).map(move |(first, layers)| Box3 {
            origin: [x, y, first],
            size: [end[0].saturating_sub(x), end[1].saturating_sub(y), layers],
        })
    }

    /// One more than its last.
    fn end_layer(self) -> u32 {
        self.views.checked_ilog2().map_or(self.first_layer.saturating_add(self.layers), |last| last + 1)
    }
}

/// One aspect of an attachment.
#[derive(Clone, Copy)]
pub struct Plane {
    pub surface: Surface,
    pub first_layer: u32,
}

impl Plane {
    /// `None` unless they are all within the plane.
    fn locate(&self, mut texels: Box3) -> Option<Box3> {
        texels.origin[2] = texels.origin[2].saturating_add(self.first_layer);
        if !texels.is_within(&self.surface) {
            log::error!("ignored a clear, copy or resolve: its area lies outside the attachment");
            return None;
        }
        Some(texels)
    }

    /// By a transfer.
    pub fn clear(&self, recorder: &mut impl Recorder, region: Region, channels: [u32; 4]) {
        for texels in region.boxes().filter_map(|texels| self.locate(texels)) {
            images::clear(recorder, &self.surface, texels, channels);
        }
    }

    /// Copies a region of `source`, or resolves it if that has more samples.
    pub fn receive(&self, recorder: &mut impl Recorder, source: &Self, region: Region) {
        let (to, from) = (&self.surface, &source.surface);
        for (written, read) in region.boxes().filter_map(|texels| self.locate(texels).zip(source.locate(texels))) {
            if to.samples == from.samples && to.format.bytes == from.format.bytes {
                copy_rows(recorder, [Rows::of(to, written.origin), Rows::of(from, read.origin)], written.in_bytes(to));
            } else {
                images::resolve(recorder, [to, from], written, read.origin);
            }
        }
    }

    /// A blocked plane, at address zero, that has room for a region of this one.
    pub fn stand_in(&self, region: Region) -> Self {
        let [width, height, layers] = self.surface.size;
        let size = [width, height, layers.saturating_sub(self.first_layer).min(region.end_layer())];
        Self { surface: Surface { start: 0, size, blocked: true, ..self.surface }, first_layer: 0 }
    }

    fn target(&self) -> Target {
        let [across, down] =
            [self.surface.padded_width(), self.surface.padded_height()].map(|texels| texels / Surface::BLOCK_SIDE);
        Target {
            address: self.surface.layer_start(self.first_layer),
            row_blocks: across,
            slice_blocks: across * down,
            texel_bytes: self.surface.format.bytes.into(),
            samples: self.surface.samples,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Rendering {
    pub region: Region,
    /// What is drawn to.
    pub planes: [Option<Plane>; TARGETS],
    /// The attachment, where the plane is only a stand-in for it.
    pub originals: [Option<Plane>; TARGETS],
    /// Where each is resolved to at the end.
    pub resolved: [Option<Plane>; TARGETS],
}

impl Rendering {
    pub fn formats(&self) -> Formats {
        Formats { planes: self.planes.map(|plane| Some(plane?.surface.format)), views: self.region.views }
    }

    /// Of some of its views. Whatever of the region is not in every plane is left out.
    pub fn targets(&self, views: u32) -> Targets {
        let whole = [MAX_TARGET_SIZE, MAX_TARGET_SIZE, self.region.end_layer()];
        let [width, height, layers] = self.planes.iter().flatten().fold(whole, |[width, height, layers], plane| {
            let size = plane.surface.size;
            [width.min(size[0]), height.min(size[1]), layers.min(size[2].saturating_sub(plane.first_layer))]
        });
        let view_mask = views & !u32::MAX.unbounded_shl(layers);
        let end = if layers == 0 || (views != 0 && view_mask == 0) { [0; 2] } else { [width, height] };
        Targets {
            planes: self.planes.map(|plane| plane.as_ref().map_or_else(Target::default, Plane::target)),
            area: self.region.rectangle.within(Rectangle { start: [0; 2], end }),
            layers,
            view_mask,
        }
    }

    pub fn has_stand_ins(&self) -> bool {
        self.originals.iter().any(Option::is_some)
    }

    /// Copies or resolves each plane to its place in `destinations`, if it has one.
    pub fn store(&self, recorder: &mut impl Recorder, destinations: &[Option<Plane>; TARGETS]) {
        for (to, from) in destinations.iter().zip(&self.planes).filter_map(|(to, from)| to.as_ref().zip(from.as_ref()))
        {
            to.receive(recorder, from, self.region);
        }
    }
}

//! An image of random texels, beside a copy that the references read.

use std::ops::Range;

use scoria_harness::{Gpu, Image, ImageView, image_info, vk};

use super::bounds::Texel;
use super::format::Format;

pub const FACES: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Line,
    Lines,
    Plane,
    Planes,
    Volume,
    Cube,
    Cubes,
}

use Kind::*;

impl Kind {
    pub const ALL: [Self; 7] = [Line, Lines, Plane, Planes, Volume, Cube, Cubes];

    /// What GLSL puts after `sampler` or `image`.
    pub fn suffix(self) -> &'static str {
        ["1D", "1DArray", "2D", "2DArray", "3D", "Cube", "CubeArray"][self as usize]
    }

    /// Those that are filtered.
    pub fn axes(self) -> usize {
        [1, 1, 2, 2, 3, 2, 2][self as usize]
    }

    pub fn is_array(self) -> bool {
        matches!(self, Lines | Planes | Cubes)
    }

    pub fn is_cube(self) -> bool {
        matches!(self, Cube | Cubes)
    }

    pub fn view_type(self) -> vk::ImageViewType {
        type Type = vk::ImageViewType;
        [
            Type::TYPE_1D,
            Type::TYPE_1D_ARRAY,
            Type::TYPE_2D,
            Type::TYPE_2D_ARRAY,
            Type::TYPE_3D,
            Type::CUBE,
            Type::CUBE_ARRAY,
        ][self as usize]
    }

    /// An image of this kind with every level. The third size counts depth or layers, where the kind has either.
    pub fn info(self, format: Format, [width, height, slices]: [u32; 3]) -> vk::ImageCreateInfo<'static> {
        let (size, layers) = match self {
            Line => ([width, 1, 1], 1),
            Lines => ([width, 1, 1], slices),
            Plane => ([width, height, 1], 1),
            Planes => ([width, height, 1], slices),
            Volume => ([width, height, slices], 1),
            Cube => ([width, width, 1], FACES),
            Cubes => ([width, width, 1], FACES * slices),
        };
        let flags = if self.is_cube() { vk::ImageCreateFlags::CUBE_COMPATIBLE } else { Default::default() };
        let image_type = [vk::ImageType::TYPE_1D, vk::ImageType::TYPE_2D, vk::ImageType::TYPE_3D][self.axes() - 1];
        let levels = size.iter().map(|length| length.ilog2() + 1).max().unwrap_or(1);
        image_info(format.name, size).image_type(image_type).mip_levels(levels).array_layers(layers).flags(flags)
    }
}

/// Each position in a box, by rows.
pub fn positions([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..width * height * depth).map(move |index| [index % width, index / width % height, index / width / height])
}

#[derive(Clone)]
pub struct Level {
    /// The third counts depth or layers.
    pub size: [u32; 3],
    /// Packed tightly.
    pub bytes: Vec<u8>,
    pub texels: Vec<Texel>,
}

impl Level {
    pub fn new(format: Format, size: [u32; 3], bytes: Vec<u8>) -> Self {
        let blocks: Vec<_> = bytes.chunks(format.bytes).map(|block| format.decode_block(block)).collect();
        let (side, [columns, rows, _]) = (format.block_size(), in_blocks(format, size));
        let texel = |[x, y, z]: [u32; 3]| {
            blocks[(x / side + columns * (y / side + rows * z)) as usize][(x % side + side * (y % side)) as usize]
        };
        Self { size, texels: positions(size).map(texel).collect(), bytes }
    }

    pub fn at(&self, [x, y, z]: [u32; 3]) -> Texel {
        self.texels[(x + self.size[0] * (y + self.size[1] * z)) as usize]
    }
}

pub fn in_blocks(format: Format, [width, height, slices]: [u32; 3]) -> [u32; 3] {
    [width.div_ceil(format.block_size()), height.div_ceil(format.block_size()), slices]
}

/// What a view shows.
#[derive(Clone)]
pub struct Contents {
    pub format: Format,
    pub kind: Kind,
    pub levels: Vec<Level>,
    pub swizzle: [vk::ComponentSwizzle; 4],
}

impl Contents {
    /// Some levels and layers, seen as another kind and format.
    pub fn part(&self, kind: Kind, format: Format, levels: Range<u32>, layers: Range<u32>) -> Self {
        let part = |level: &Level| {
            let [width, height, slices] = level.size;
            let layers = if kind == Volume { 0..slices } else { layers.clone() };
            let [start, end] =
                [layers.start, layers.end].map(|layer| layer as usize * level.bytes.len() / slices as usize);
            Level::new(format, [width, height, layers.len() as u32], level.bytes[start..end].to_vec())
        };
        let levels = levels.map(|level| part(&self.levels[level as usize])).collect();
        Self { format, kind, levels, ..*self }
    }

    pub fn swizzled(&self, texel: Texel) -> Texel {
        type Swizzle = vk::ComponentSwizzle;
        std::array::from_fn(|channel| match self.swizzle[channel] {
            Swizzle::IDENTITY => texel[channel],
            Swizzle::ZERO => 0.0,
            Swizzle::ONE => 1.0,
            other => texel[(other.as_raw() - Swizzle::R.as_raw()) as usize],
        })
    }
}

pub struct Texture<'g> {
    /// Of all of it.
    pub view: Option<ImageView<'g>>,
    pub image: Image<'g>,
    pub contents: Contents,
}

impl<'g> Texture<'g> {
    /// With every level, and texels that are fit for filtering.
    pub fn new(gpu: &'g Gpu, kind: Kind, format: Format, size: [u32; 3]) -> Self {
        Self::filled(gpu, kind, format, kind.info(format, size), |_, _| format.tame_block())
    }

    /// `block` gives the bytes for a level and a position in it.
    pub fn filled(
        gpu: &'g Gpu,
        kind: Kind,
        format: Format,
        info: vk::ImageCreateInfo<'_>,
        block: impl Fn(u32, [u32; 3]) -> Vec<u8>,
    ) -> Self {
        let image = gpu.image(info);
        let level = |level| {
            let [width, height, depth] = image.size(level);
            let size = [width, height, depth * info.array_layers];
            Level::new(format, size, positions(in_blocks(format, size)).flat_map(|at| block(level, at)).collect())
        };
        let contents =
            Contents { format, kind, levels: (0..info.mip_levels).map(level).collect(), swizzle: Default::default() };
        let mut texture = Self { view: None, image, contents };
        texture.restore(gpu);
        if info.usage.intersects(vk::ImageUsageFlags::SAMPLED | vk::ImageUsageFlags::STORAGE) {
            texture.view = Some(texture.image.view_as(texture.view_info()));
        }
        texture
    }

    /// Copies the contents to the image.
    pub fn restore(&self, gpu: &Gpu) {
        let (mut bytes, mut regions) = (Vec::new(), Vec::new());
        for (number, level) in (0..).zip(&self.contents.levels) {
            bytes.resize(bytes.len().next_multiple_of(4 * self.contents.format.bytes), 0);
            regions.push(self.region(number).buffer_offset(bytes.len() as u64));
            bytes.extend(&level.bytes);
        }
        let staging = gpu.upload(&bytes);
        gpu.run(|commands| _ = commands.copy_to_image(&staging, &self.image, &regions));
    }

    pub fn view(&self) -> &ImageView<'g> {
        self.view.as_ref().expect("shaders cannot use the image")
    }

    pub fn view_info(&self) -> vk::ImageViewCreateInfo<'static> {
        let range = self.image.range().aspect_mask(self.contents.format.aspect);
        self.image.view_info(self.contents.kind.view_type()).subresource_range(range)
    }

    /// A view of some levels and layers, and what it shows.
    pub fn part(
        &self,
        kind: Kind,
        format: Format,
        levels: Range<u32>,
        layers: Range<u32>,
    ) -> (ImageView<'g>, Contents) {
        let range = self.view_info().subresource_range.base_mip_level(levels.start).level_count(levels.len() as u32);
        let range = range.base_array_layer(layers.start).layer_count(layers.len() as u32);
        let info = self.image.view_info(kind.view_type()).format(format.name).subresource_range(range);
        (self.image.view_as(info), self.contents.part(kind, format, levels, layers))
    }

    pub fn layers(&self, level: u32) -> vk::ImageSubresourceLayers {
        self.image.layers(level).aspect_mask(self.contents.format.aspect)
    }

    pub fn region(&self, level: u32) -> vk::BufferImageCopy {
        self.image.region(level).image_subresource(self.layers(level))
    }

    /// What the image holds now.
    pub fn read(&self, level: u32) -> Vec<u8> {
        self.without_spare_bytes(self.image.read(self.region(level), self.contents.levels[level as usize].bytes.len()))
    }

    /// A copy leaves the byte beside a 24-bit depth undefined. This makes it zero.
    pub fn without_spare_bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let format = self.contents.format;
        if format!("{:?}", format.name).contains("D24") && format.aspect == vk::ImageAspectFlags::DEPTH {
            bytes.iter_mut().skip(3).step_by(4).for_each(|spare| *spare = 0);
        }
        bytes
    }
}

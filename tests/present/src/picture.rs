//! Known pictures, and screenshots.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use scoria_harness::vk;

/// The width of the white edge that a clear leaves around the noise of a known picture.
pub const MARGIN: u32 = 3;

/// Each pixel is the bits of a texel, with those of alpha inverted. So a screenshot has none of those.
#[derive(Clone, PartialEq)]
pub struct Picture {
    pub size: [u32; 2],
    pub pixels: Vec<u32>,
}

pub fn colour_bits(format: vk::Format) -> u32 {
    match format {
        vk::Format::R5G6B5_UNORM_PACK16 => 0xffff,
        vk::Format::A2R10G10B10_UNORM_PACK32 | vk::Format::A2B10G10R10_UNORM_PACK32 => 0x3fff_ffff,
        _ => 0xff_ffff,
    }
}

impl Picture {
    fn of(size: [u32; 2], mut pixel: impl FnMut(u32, u32) -> u32) -> Self {
        Self { size, pixels: (0..size[0] * size[1]).map(|index| pixel(index % size[0], index / size[0])).collect() }
    }

    pub fn known(format: vk::Format, size: [u32; 2], seed: u64) -> Self {
        let (mut random, white) = (fastrand::Rng::with_seed(seed), colour_bits(format));
        let [across, down] = size.map(|length| MARGIN..length - MARGIN);
        Self::of(size, |x, y| if across.contains(&x) && down.contains(&y) { random.u32(..) & white } else { white })
    }

    pub fn at(&self, x: u32, y: u32) -> u32 {
        self.pixels[(y * self.size[0] + x) as usize]
    }

    /// The least rectangle around the pixels that are not `background`, and its corner.
    pub fn trimmed(&self, background: u32) -> (Self, [u32; 2]) {
        let (mut first, mut end) = (self.size, [0; 2]);
        for (index, _) in (0..).zip(&self.pixels).filter(|&(_, &pixel)| pixel != background) {
            for (axis, place) in [index % self.size[0], index / self.size[0]].into_iter().enumerate() {
                (first[axis], end[axis]) = (first[axis].min(place), end[axis].max(place + 1));
            }
        }
        let size = [0, 1].map(|axis| end[axis].saturating_sub(first[axis]));
        (Self::of(size, |x, y| self.at(first[0] + x, first[1] + y)), first)
    }

    pub fn matches(&self, wanted: &Self) -> Result<(), String> {
        if self.size != wanted.size {
            return Err(format!("the picture's size is {:?}, not {:?}", self.size, wanted.size));
        }
        let wrong = self.pixels.iter().zip(&wanted.pixels).enumerate().find(|(_, (found, wanted))| found != wanted);
        wrong.map_or(Ok(()), |(index, (found, wanted))| Err(format!("pixel {index} is {found:#x}, not {wanted:#x}")))
    }

    /// Weston's tool divides colours by the screen's unused byte, as if that were alpha. This multiplies them again.
    pub fn load(path: &Path) -> Self {
        let mut reader = png::Decoder::new(BufReader::new(File::open(path).unwrap())).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let info = reader.next_frame(&mut bytes).unwrap();
        let pixels = bytes.chunks(info.color_type.samples()).map(|channels| {
            let alpha = u32::from(*channels.get(3).unwrap_or(&255));
            channels[..3].iter().fold(0, |pixel, &channel| (pixel << 8) | ((u32::from(channel) * alpha + 127) / 255))
        });
        Self { size: [info.width, info.height], pixels: pixels.collect() }
    }

    pub fn save(&self, path: &Path) {
        let mut encoder = png::Encoder::new(File::create(path).unwrap(), self.size[0], self.size[1]);
        encoder.set_color(png::ColorType::Rgb);
        let bytes: Vec<_> = self.pixels.iter().flat_map(|pixel| pixel.to_be_bytes().into_iter().skip(1)).collect();
        encoder.write_header().unwrap().write_image_data(&bytes).unwrap();
    }
}

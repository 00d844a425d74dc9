//! A window that nobody sees. It has no refresh to wait for.

use core::ops::Range;

use scoria_os_linux::host::window::{Description, Fit, Pictures, Pixel, Result, Screen, Window};

pub struct Headless;

impl Window for Headless {
    fn describe(&self) -> Result<Description> {
        let pixels = &[Pixel::Bgra8, Pixel::Rgba8, Pixel::Bgr10, Pixel::Rgb10];
        Ok(Description { size: None, pixels, can_ignore_alpha: true, can_blend: true })
    }

    fn open(&self, _: Pictures) -> Result<Box<dyn Screen>> {
        Ok(Box::new(Self))
    }
}

impl Screen for Headless {
    fn needs_pixels(&self) -> bool {
        false
    }

    fn show(&self, _: usize, _: &[u8], _: Range<u32>) -> Result<Fit> {
        Ok(Fit::Exact)
    }
}

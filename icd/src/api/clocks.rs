//! Calibrated timestamps: the device's clock and the host's, read together.

use core::mem::MaybeUninit;

use ash::vk::{self, TimeDomainKHR as Domain};
use scoria_core::platform::Platform;
use scoria_os_linux::host::{self, Host};

use super::{Device, PhysicalDevice};
use crate::Result;
use crate::boundary::{Listing, Out};

pub fn get_physical_device_calibrateable_time_domains(_: &PhysicalDevice, out: Listing<Domain>) -> Result {
    out.fill([Domain::DEVICE, Domain::CLOCK_MONOTONIC, Domain::CLOCK_MONOTONIC_RAW])
}

pub fn get_calibrated_timestamps(
    device: &Device,
    infos: &[vk::CalibratedTimestampInfoKHR],
    out: &mut [MaybeUninit<u64>],
    deviation: Out<u64>,
) -> Result {
    let start = host::raw_now();
    for (info, out) in infos.iter().zip(out) {
        out.write(match info.time_domain {
            Domain::DEVICE => device.timestamp()?,
            Domain::CLOCK_MONOTONIC_RAW => host::raw_now(),
            _ => Host::now(),
        });
    }
    // The device's clock may have shown its value for a whole tick before the first reading.
    let tick = host::floats::with_default_state(|| device.adapter().timestamp_nanoseconds.ceil() as u64);
    deviation.write(host::raw_now() - start + tick);
    Ok(())
}

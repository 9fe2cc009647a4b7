//! Trains a graph through kiln's C interface, moves it through a checkpoint in memory, and checks what it infers.
//! The argument is the device: cuda, cuda:N or cpu. docs/c.md says how to build it with rustc alone.

use std::ffi::{c_void, CStr, CString};
use std::mem::{size_of, size_of_val};
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

const ROWS: usize = 1000;
const STEPS: usize = 200;

const CONFIG: &str = r#"{
    "inputs": [{"name": "position", "n_dims": 2}],
    "nodes": [
        {"name": "features", "otype": "HashGrid", "input": "position", "n_levels": 4, "base_resolution": 4,
         "log2_hashmap_size": 10},
        {"name": "height", "otype": "MLP", "input": "features", "n_output_dims": 1, "n_neurons": 16,
         "n_hidden_layers": 1}],
    "outputs": ["height"], "loss": {"otype": "L2"}, "optimizer": {"otype": "Adam", "learning_rate": 0.01}
}"#;

/// Any of kiln's handles.
type Handle = *mut c_void;
type Stream = *mut c_void;
/// A struct of options that this program leaves null.
type Defaults = *const c_void;

/// A struct may end after any multiple of 8 bytes, and the fields that it lacks take their defaults.
#[repr(C)]
struct EngineOptions {
    size: u64,
    device: *const c_char,
}

#[repr(C)]
struct View {
    size: u64,
    name: *const c_char,
    data: *mut c_void,
    rows: i64,
    cols: i64,
}

#[repr(C)]
#[derive(Default)]
struct TrainerStatus {
    size: u64,
    loss: f64,
    steps: i64,
}

#[link(name = "kiln")]
extern "C" {
    fn kiln_last_error() -> *const c_char;
    fn kiln_bytes_data(bytes: Handle, data: *mut *const c_void, count: *mut u64) -> i32;
    fn kiln_bytes_destroy(bytes: Handle);
    fn kiln_engine_create(options: *const EngineOptions, engine: *mut Handle) -> i32;
    fn kiln_engine_destroy(engine: Handle);
    fn kiln_buffer_create(engine: Handle, bytes: u64, buffer: *mut Handle) -> i32;
    fn kiln_buffer_data(buffer: Handle, data: *mut *mut c_void, bytes: *mut u64) -> i32;
    fn kiln_buffer_upload(buffer: Handle, offset: u64, host: *const c_void, bytes: u64, stream: Stream) -> i32;
    fn kiln_buffer_download(buffer: Handle, offset: u64, host: *mut c_void, bytes: u64, stream: Stream) -> i32;
    fn kiln_buffer_destroy(buffer: Handle);
    fn kiln_config_parse(json: *const c_char, options: Defaults, config: *mut Handle) -> i32;
    fn kiln_config_destroy(config: Handle);
    fn kiln_model_create(engine: Handle, config: Handle, options: Defaults, model: *mut Handle) -> i32;
    fn kiln_model_save_to_memory(model: Handle, stream: Stream, checkpoint: *mut Handle) -> i32;
    fn kiln_model_load_from_memory(
        engine: Handle,
        checkpoint: *const c_void,
        bytes: u64,
        options: Defaults,
        model: *mut Handle,
    ) -> i32;
    fn kiln_model_infer(
        model: Handle,
        input: *const View,
        n_input: u64,
        output: *const View,
        n_output: u64,
        call: Defaults,
    ) -> i32;
    fn kiln_model_destroy(model: Handle);
    fn kiln_trainer_create(model: Handle, options: Defaults, trainer: *mut Handle) -> i32;
    fn kiln_trainer_step(
        trainer: Handle,
        input: *const View,
        n_input: u64,
        target: *const View,
        n_target: u64,
        options: Defaults,
        call: Defaults,
    ) -> i32;
    fn kiln_trainer_get_status(trainer: Handle, stream: Stream, status: *mut TrainerStatus) -> i32;
    fn kiln_trainer_destroy(trainer: Handle);
}

fn check(status: i32) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(kiln_last_error()) }.to_string_lossy().into_owned()),
    }
}

/// A handle, and the function that destroys it.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { self.1(self.0) }
    }
}

fn own(destroy: unsafe extern "C" fn(Handle), create: impl FnOnce(*mut Handle) -> i32) -> Result<Owned, String> {
    let mut handle = null_mut();
    check(create(&mut handle))?;
    Ok(Owned(handle, destroy))
}

/// A buffer on the device that holds `values`, and a view of it.
unsafe fn upload(engine: &Owned, values: &[f32]) -> Result<(Owned, View), String> {
    let bytes = size_of_val(values) as u64;
    let buffer = own(kiln_buffer_destroy, |out| kiln_buffer_create(engine.0, bytes, out))?;
    check(kiln_buffer_upload(buffer.0, 0, values.as_ptr().cast(), bytes, null_mut()))?;
    let mut data = null_mut();
    check(kiln_buffer_data(buffer.0, &mut data, null_mut()))?;
    let (rows, cols) = (ROWS as i64, (values.len() / ROWS) as i64);
    Ok((buffer, View { size: size_of::<View>() as u64, name: null(), data, rows, cols }))
}

/// Returns a checkpoint.
unsafe fn train(engine: &Owned, input: &View, target: &View) -> Result<Vec<u8>, String> {
    let json = CString::new(CONFIG).unwrap();
    let config = own(kiln_config_destroy, |out| kiln_config_parse(json.as_ptr(), null(), out))?;
    let model = own(kiln_model_destroy, |out| kiln_model_create(engine.0, config.0, null(), out))?;
    let trainer = own(kiln_trainer_destroy, |out| kiln_trainer_create(model.0, null(), out))?;
    for _ in 0..STEPS {
        check(kiln_trainer_step(trainer.0, input, 1, target, 1, null(), null()))?;
    }
    let mut status = TrainerStatus { size: size_of::<TrainerStatus>() as u64, ..Default::default() };
    check(kiln_trainer_get_status(trainer.0, null_mut(), &mut status))?;
    println!("loss {:.1e} after {} steps", status.loss, status.steps);

    let checkpoint = own(kiln_bytes_destroy, |out| kiln_model_save_to_memory(model.0, null_mut(), out))?;
    let (mut data, mut count) = (null(), 0);
    check(kiln_bytes_data(checkpoint.0, &mut data, &mut count))?;
    Ok(std::slice::from_raw_parts(data.cast(), count as usize).to_vec())
}

fn main() -> Result<(), String> {
    let points: Vec<f32> = (0..ROWS).flat_map(|i| [(i % 40) as f32 / 40.0, i as f32 / ROWS as f32]).collect();
    let heights: Vec<f32> = points.chunks(2).map(|p| 4.0 * p[0] * (1.0 - p[0]) * p[1]).collect();
    let mut inferred = [0f32; ROWS];

    let device = CString::new(std::env::args().nth(1).unwrap_or_else(|| "cuda".into())).unwrap();
    let options = EngineOptions { size: size_of::<EngineOptions>() as u64, device: device.as_ptr() };
    unsafe {
        let engine = own(kiln_engine_destroy, |out| kiln_engine_create(&options, out))?;
        let (_input_buffer, input) = upload(&engine, &points)?;
        let (_target_buffer, target) = upload(&engine, &heights)?;
        let (output_buffer, output) = upload(&engine, &inferred)?;

        let checkpoint = train(&engine, &input, &target)?;
        let model = own(kiln_model_destroy, |out| {
            kiln_model_load_from_memory(engine.0, checkpoint.as_ptr().cast(), checkpoint.len() as u64, null(), out)
        })?;
        check(kiln_model_infer(model.0, &input, 1, &output, 1, null()))?;
        let bytes = size_of_val(&inferred) as u64;
        check(kiln_buffer_download(output_buffer.0, 0, inferred.as_mut_ptr().cast(), bytes, null_mut()))?;
    }

    let mean = inferred.iter().zip(&heights).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / ROWS as f32;
    println!("inference against the targets: mean squared error {mean:.1e}");
    if mean <= 1e-3 {
        Ok(())
    } else {
        Err("the model did not learn the heights".into())
    }
}

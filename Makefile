# Each target installs what it needs, on Debian 12 or a relative that has the Python of .python-version.
VENV ?= .venv
PYTHON ?= python$(file < .python-version)
BIN := $(VENV)/bin
SIDE_BY_SIDE := --jobs=2 --no-print-directory

BASE_PACKAGES := libgomp1
TEST_PACKAGES := chromium firefox-esr fonts-dejavu-core gcc git iproute2 libc6-dev mosquitto mosquitto-clients openssl prometheus systemd libaravis-0.8-0 \
	gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad \
	gir1.2-gst-rtsp-server-1.0 python3-gi

.PHONY: demo test lint pytest install bench base-packages test-packages

demo: $(VENV)/.export
	$(BIN)/edged demo $(ARGS)

install: $(VENV)/.fusion

test:
	@$(MAKE) $(SIDE_BY_SIDE) --output-sync $(VENV)/.dev test-packages
	@$(MAKE) $(SIDE_BY_SIDE) lint pytest

# mypy takes only the processor time that the tests leave.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	nice -n 19 $(BIN)/mypy

# Bytecode is kept, or each of the hundreds of commands in the tests would compile its modules again.
pytest: $(VENV)/.dev test-packages
	env --unset PYTHONDONTWRITEBYTECODE $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

bench: $(VENV)/.dev test-packages
	@test -n "$(DATA)" || { echo "Say where the data sets are: make bench DATA=FOLDER"; exit 2; }
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

# Compiling every module in advance takes longer than compiling those that are used.
$(VENV)/.dev: PIP_OPTIONS := --no-compile

$(VENV)/.%: pyproject.toml | base-packages
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install $(PIP_OPTIONS) --editable '.[$*]'
	touch $@

base-packages:
	@sh tools/apt-install.sh $(BASE_PACKAGES)

test-packages: base-packages
	@sh tools/apt-install.sh $(TEST_PACKAGES)

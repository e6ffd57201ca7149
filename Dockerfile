# An organizer-style runtime: Python and the seven packages. The zip brings all other code.
# Another BASE must have python3.14, with its venv module, on PATH.
ARG BASE=docker.io/library/python:3.14-slim
FROM ${BASE}

RUN python3.14 -m venv /opt/runtime \
    && useradd --uid 1000 --create-home competitor \
    && install -d -o competitor /inference
ENV PATH=/opt/runtime/bin:$PATH PYTHONUNBUFFERED=1

# Behind a proxy with its own certificate authority, put its bundle beside this file as pip-ca.pem.
# The brackets make it optional. A build secret would need BuildKit, which some Dockers have off.
COPY requirements.txt pip-ca.pe[m] /opt/
RUN if [ -s /opt/pip-ca.pem ]; then export PIP_CERT=/opt/pip-ca.pem; fi \
    && pip install --no-cache-dir --only-binary :all: -r /opt/requirements.txt

# GPU=1 adds the CUDA libraries.
ARG GPU=""
RUN if [ -s /opt/pip-ca.pem ]; then export PIP_CERT=/opt/pip-ca.pem; fi \
    && if [ -n "$GPU" ]; then \
        pip install --no-cache-dir -c /opt/requirements.txt "tensorflow[and-cuda]"; fi

USER 1000
WORKDIR /inference
CMD ["python", "main.py"]

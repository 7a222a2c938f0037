# One image for the Prefect server, the worker and Spark. From the repository's root:
#   docker build -f deploy/Dockerfile -t rankgate:0.1.0 .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY flows /source/flows
COPY spark_jobs /source/spark_jobs
COPY expectations /source/expectations
COPY src /source/src
RUN pip install --no-cache-dir -c /source/constraints.txt "/source[connect,mlflow,onnx]" \
    && useradd --create-home --uid 10001 rankgate \
    && install -d -o rankgate /store

ENV SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark \
    PYSPARK_PYTHON=/usr/local/bin/python \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /home/rankgate
RUN PREFECT_HOME=/tmp/prefect rankgate warm-up && rm -rf /tmp/prefect
ENTRYPOINT ["tini", "--"]
CMD ["rankgate", "--help"]

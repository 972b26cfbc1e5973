# Four shards as an Indexed Job. The image is your own: caliper, the agent CLI, and the spec with
# its skills in /eval. When the Job is complete, from any pod that mounts the volume:
#
#   caliper merge /results/shard-*.json --output /results/run.json
apiVersion: batch/v1
kind: Job
metadata:
  name: skill-eval
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: caliper
          image: my-skill-eval:latest
          # Runs are saved below the working folder, so a retried pod reuses what its forerunner paid for.
          workingDir: /results
          command: [sh, -c]
          args:
            - >-
              shard=$(expr "$JOB_COMPLETION_INDEX" + 1);
              exec caliper run /eval/my-skill.eval.yaml --k 20 --reuse
              --shard "$shard/4" --output "shard-$shard.json"
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: { name: model-provider, key: api-key }
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: skill-eval-results } # ReadWriteMany
